// A dialog that lists what a change to a run will do, and then does exactly that.

import { ask } from "./dialog.js";
import { byId, make } from "./dom.js";
import { api, Refusal } from "./server.js";

const SIDE_EFFECTS = {
  added: "Of those, new in the newer code:",
  removed: "Not in the newer code, so removed:",
  released: "These then go on:",
  teardowns: "These teardowns still run:",
};

export class PreviewedChange {
  #route;
  #wish;
  #lead;
  #box = make("div", { className: "stack" });
  #shown = null; // the preview on the screen
  #requests = 0;

  constructor(route, wish, lead) {
    [this.#route, this.#wish, this.#lead] = [route, wish, lead];
  }

  dryRun() {
    return api("POST", this.#route, { ...this.#wish, dry_run: true });
  }

  /** A checkbox for one key of the request. */
  option(key, label, checked = false) {
    this.#wish[key] = checked;
    const onchange = ({ target }) => {
      this.#wish[key] = target.checked;
      this.#refresh();
    };
    return make("label", { className: "check" }, make("input", { type: "checkbox", checked, onchange }), label);
  }

  /** Resolves to the effect, or to null if the person backs out. A refusal opens it again. */
  async offer(title, verb, ...options) {
    const notice = make("output", { className: "notice warn" });
    for (;;) {
      const answer = ask(title, verb, notice, ...options, this.#box);
      this.#refresh();
      if (!(await answer)) return null;
      try {
        return await api("POST", this.#route, { ...this.#wish, preview: this.#shown.preview });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        notice.textContent = error.message;
      }
    }
  }

  async #refresh() {
    const mine = ++this.#requests;
    byId("dialog-yes").disabled = true;
    const effect = await this.dryRun().catch((error) => error);
    if (mine !== this.#requests || !this.#box.isConnected) return;
    if (effect instanceof Error) return this.#box.replaceChildren(effect.message);
    this.#shown = effect;
    this.#box.replaceChildren(...this.describe(effect));
    byId("dialog-yes").disabled = !this.doesAnything(effect);
  }

  describe(effect) {
    return describe(effect, this.#lead);
  }

  doesAnything(effect) {
    return effect.tasks.length || effect.removed.length || this.#route.endsWith("/cancel");
  }
}

function describe(effect, lead) {
  const count = effect.tasks.length;
  const lists = [
    [`${lead} ${count || "no"} task${count === 1 ? "" : "s"}.`, effect.tasks],
    ...Object.entries(SIDE_EFFECTS).flatMap(([key, text]) => (effect[key].length ? [[text, effect[key]]] : [])),
    ...effect.linked.map((run) => [`Through a marker, also in ${run.dag_id} ${run.run_id}:`, run.tasks]),
    ...effect.unfollowed.map((sentence) => [sentence, []]),
  ];
  const paragraphs = lists.flatMap(([text, tasks]) => [
    make("p", {}, text),
    ...(tasks.length ? [make("pre", { className: "value" }, tasks.join("\n"))] : []),
  ]);
  return [...paragraphs, ...effect.consequences.map((sentence) => make("p", { className: "notice warn" }, sentence))];
}
