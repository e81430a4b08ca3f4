// A dialog that lists what clearing many runs will do, and then does exactly that.

import { complain } from "./dialog.js";
import { make } from "./dom.js";
import { PreviewedChange } from "./preview.js";
import { counted } from "./words.js";

export class BatchClear extends PreviewedChange {
  /** Resolves to what was done, or to null. With `prefersLatest`, newer code is ticked if there is any. */
  async confirm(title, verb, { prefersLatest = true, options = [] } = {}) {
    const { runs } = await this.dryRun();
    const outdated = runs.filter((run) => run.outdated).length;
    const label = `Move the runs to the newest code (${outdated} of them use${outdated === 1 ? "s" : ""} older code)`;
    const newer = outdated ? [this.option("latest", label, prefersLatest)] : [];
    const batch = await this.offer(title, verb, ...options, ...newer);
    const refused = batch?.runs.filter((run) => run.refusal) ?? [];
    if (batch?.applied === false) complain("No coordinator is leading. This takes effect as soon as one is.");
    if (refused.length) complain(`${counted(refused.length, "run")} changed at that moment, and stayed as they were.`);
    return batch;
  }

  describe({ runs, remarks }) {
    const tasks = runs.reduce((sum, run) => sum + run.tasks.length, 0);
    const dags = new Set(runs.map((run) => run.dag_id)).size;
    const lead = runs.length
      ? `This clears ${counted(tasks, "task")} in ${counted(runs.length, "run")}${dags > 1 ? ` of ${dags} DAGs` : ""}.`
      : "There is nothing to clear.";
    const list = make("pre", { className: "value", tabIndex: 0 }, runs.map(linesOf).join("\n"));
    return [make("p", {}, lead), ...(runs.length ? [list] : []), ...remarks.map((text) => make("p", {}, text))];
  }

  doesAnything({ runs }) {
    return runs.length > 0;
  }
}

function linesOf(run) {
  const lists = [
    ["", run.tasks],
    ["new in the newer code: ", run.added],
    ["not in the newer code, so removed: ", run.removed],
    ...run.linked.map((other) => [`through a marker, in ${other.dag_id} ${other.run_id}: `, other.tasks]),
    ...run.unfollowed.map((sentence) => ["", [sentence]]),
  ];
  const lines = lists.filter(([, names]) => names.length).map(([lead, names]) => `  ${lead}${names.join(", ")}`);
  return [`${run.dag_id} ${run.run_id}`, ...lines].join("\n");
}
