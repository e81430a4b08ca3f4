// Sending a form once, and showing why it was refused.
// These forms have method="dialog", so that the browser itself never puts their fields in an address.
// A param may be called "dataset" or "reset", so a form with params is used only as an Element.

import { on } from "./dom.js";

/** `send` returns this if the page goes away. The form then stays locked, or a second click would do it twice. */
export const LEAVING = Symbol("leaving");

const sending = new Set();

export function onSubmit(selector, send) {
  on("submit", selector, async (form, event) => {
    event.preventDefault();
    if (sending.has(form)) return;
    const complaint = form.querySelector("output");
    complaint.textContent = "";
    setSending(form, true);
    try {
      if ((await send(form)) === LEAVING) return;
    } catch (error) {
      complaint.textContent = error.message;
    }
    setSending(form, false);
  });
}

function setSending(form, isSending) {
  sending[isSending ? "add" : "delete"](form);
  form.querySelector("button:not([type='button'], [type='reset'])").disabled = isSending;
}

// The Back button brings a page back as it was left.
addEventListener("pageshow", ({ persisted }) => persisted && sending.forEach((form) => setSending(form, false)));

// A browser cannot point at a wrong field in a section that is closed.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
