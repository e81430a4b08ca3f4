// Announcing an update of an asset, as a task with that outlet would.

import { ask, complain } from "./dialog.js";
import { announce, make, on } from "./dom.js";
import { parseJson } from "./json.js";
import { api } from "./server.js";

on("click", "[data-announce]", async ({ dataset }) => {
  const extra = make("textarea", { rows: 3, placeholder: '{"rows": 120}', spellcheck: false });
  const notice = make("output", { className: "notice bad" });
  const effect = make("p", {}, "It counts as a task's update does, and starts the DAGs that lack only this asset.");
  while (await ask("Announce an update?", "Announce", notice, effect, make("label", {}, "Extra, as JSON", extra))) {
    try {
      const done = await api("POST", "/assets/updates", { uri: dataset.announce, extra: parseJson(extra.value.trim() || "{}") });
      const missed = [...done.paused.map((id) => `${id} is paused`), ...done.not_allowed.map((id) => `you may not trigger ${id}`)];
      if (missed.length) complain(`It did not reach every DAG: ${missed.join(", ")}.`);
      return announce("changed");
    } catch (error) {
      notice.textContent = error instanceof SyntaxError ? `Extra is not valid JSON: ${error.message}` : error.message;
    }
  }
});
