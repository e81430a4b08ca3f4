// The form that clears tasks in a range of runs.

import { BatchClear } from "./batch_clear.js";
import { byId, on } from "./dom.js";
import { chosenRange, keepInAddress } from "./range_form.js";
import { visit } from "./server.js";
import { LEAVING, onSubmit } from "./submitting.js";

const FORM = 'form[data-purpose="clear"]';
document.querySelectorAll(FORM).forEach(keepInAddress);

on("input", "#task-search", ({ value }) => {
  for (const box of byId("task-choices").querySelectorAll("input")) {
    box.parentElement.hidden = !box.checked && !box.value.toLowerCase().includes(value.trim().toLowerCase());
  }
});

onSubmit(FORM, async (form) => {
  const tasks = [...form.querySelectorAll('[name="task"]:checked')].map((box) => box.value);
  const wish = {
    ...chosenRange(),
    tasks: tasks.length ? tasks : null,
    downstream: byId("downstream").checked,
    only_failed: byId("only-failed").checked,
  };
  const batch = await new BatchClear(`${form.dataset.route}/clear`, wish).confirm("Run these again?", "Clear");
  if (!batch?.applied || batch.runs.some((run) => run.refusal)) return;
  visit(`${form.dataset.route}/grid`);
  return LEAVING;
});
