// The buttons of the overview, and of the page of a group of failures.

import { onPress } from "./actions.js";
import { navigate } from "./address.js";
import { BatchClear } from "./batch_clear.js";
import { on } from "./dom.js";

on("click", "[data-whole]", ({ dataset }) => navigate({ whole: dataset.whole }, { replace: true }));

onPress("[data-rerun]", ({ rerun: route }) =>
  new BatchClear(route, {}).confirm("Run these tasks again, with what lies below them?", "Rerun"),
);
