// The buttons of the overview, and of the page of a group of failures.

import { onPress } from "./actions.js";
import { navigate } from "./address.js";
import { BatchClear } from "./batch_clear.js";
import { ask, complain, confirm } from "./dialog.js";
import { make, on } from "./dom.js";
import { api } from "./server.js";

const LOOK_AGAIN_MS = 300;

on("click", "[data-whole]", ({ dataset }) => navigate({ whole: dataset.whole }, { replace: true }));

onPress("[data-rerun]", async ({ rerun: route, cause }) => {
  const title = "Run these tasks again, with what lies below them?";
  const options = [make("p", { className: "muted id" }, cause)];
  const batch = await new BatchClear(route, {}).confirm(title, "Rerun", { options });
  if (batch?.applied && !batch.runs.some((run) => run.refusal)) confirm("They run again. What fails again shows here.");
});

onPress("[data-roll-back]", async ({ rollBack: route, version, bundle }) => {
  const extent = make("p", {}, `Every DAG of ${bundle} gets the code of version ${version} again. Runs that have begun keep theirs.`);
  if (!(await ask(`Roll back to version ${version}?`, "Roll back", extent))) return;
  let submission = await api("POST", `${route}/rollback`, { version: Number(version) });
  while (submission.state === "loading" && submission.workers !== 0) {
    await new Promise((resolve) => setTimeout(resolve, LOOK_AGAIN_MS));
    submission = await api("GET", `/submissions/${submission.id}`);
  }
  const [error] = submission.errors;
  if (submission.state === "loading") complain("No worker is there to load that code. It takes effect as soon as one is.");
  else if (error) complain(`That code does not load any more, so nothing has changed. ${error.file}: ${error.message}`);
  else if (submission.state === "superseded") complain("Newer code was submitted meanwhile, and stands.");
  else confirm(`${bundle} has the code of version ${version} again, as version ${submission.version}.`);
});
