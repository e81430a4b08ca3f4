// Questions and complaints.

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

export function complain(message) {
  Object.assign(byId("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS);
}
