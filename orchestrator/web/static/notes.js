// Writing and removing the note of a run or a task. It is typed in a dialog, which no refresh touches.

import { onPress } from "./actions.js";
import { ask } from "./dialog.js";
import { make } from "./dom.js";
import { api } from "./server.js";

onPress("[data-note]", async ({ note: route, about, text = "" }) => {
  const field = make("textarea", { rows: 6, value: text, autofocus: true });
  const notice = make("output", { className: "notice warn" });
  while (await ask(`Note on ${about}`, "Save", notice, make("label", {}, "Note", field))) {
    try {
      return await api("PUT", route, { note: field.value.trim() });
    } catch (error) {
      notice.textContent = error.message; // and it opens again, with what was typed
    }
  }
});

onPress("[data-remove-note]", async ({ removeNote: route, about, text }) => {
  const note = make("pre", { className: "value prose" }, text);
  if (await ask(`Remove the note on ${about}?`, "Remove", note)) await api("PUT", route, { note: null });
});
