// Questions, complaints and confirmations.

import { byId } from "./dom.js";

const TOAST_MS = 8000;
let toastTimer;

/** Resolves to whether the person agreed. Without `verb` there is nothing to agree to. */
export function ask(title, verb, ...content) {
  const dialog = byId("dialog");
  byId("dialog-title").textContent = title;
  byId("dialog-body").replaceChildren(...content);
  Object.assign(byId("dialog-yes"), { textContent: verb, hidden: !verb, disabled: false });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

export const complain = (message) => toast(message, "bad");

/** Says what has been done. */
export const confirm = (message) => toast(message, "good");

function toast(message, tone) {
  Object.assign(byId("toast"), { textContent: message, className: `notice ${tone}`, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS);
}
