// The panel about the task that the address names.

import { navigate, query } from "./address.js";
import { announce, byId, make, on, when } from "./dom.js";
import { LOG_VIEW } from "./log.js";
import { morphChildren } from "./morph.js";
import { newsReader, repeat } from "./polling.js";
import { currentRoute, Refusal } from "./server.js";

const LIST_VIEW = { state: null, from: null };

let opener = null;
/** What the address said of the run before the panel named one. */
let runBefore = null;

/** The run is named too, so that a newer one cannot take its place under a reader's hands. */
export function openTask(task, { index = null, run = currentRun(), attempt = null } = {}) {
  if (!byId("panel").contains(document.activeElement)) opener = document.activeElement;
  if (!query().has("task")) runBefore = query().get("run");
  const named = currentRoute().split("/")[3] === "runs" ? null : run || query().get("run");
  navigate({ ...LOG_VIEW, ...LIST_VIEW, task, index, ...(attempt && { tab: "log", attempt }), run: named });
  if (opener?.matches(":focus-visible")) byId("panel").focus();
}

const currentRun = () => query().get("run") ?? byId("heading").dataset.run;

/** A page that followed the latest run does so again. In the grid, the run was the reader's choice. */
function close() {
  const run = byId("grid") || query().get("run") === "" ? query().get("run") : runBefore;
  navigate({ ...LOG_VIEW, ...LIST_VIEW, task: null, index: null, tab: null, run });
  opener?.focus({ preventScroll: true });
}

export function startPanel() {
  const panel = byId("panel");
  const read = newsReader();
  const show = () => (panel.hidden = !query().has("task"));
  show();
  when("navigated", show);

  repeat(async () => {
    if (panel.hidden) return;
    const params = query();
    params.set("run", currentRun());
    try {
      const fresh = await read(`${panel.dataset.source}?${params}`);
      if (fresh) morphChildren(panel, fresh.body);
      if (fresh && panel.querySelector(".log-viewer")) announce("changed"); // which has its lines read at once
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const back = make("button", { className: "link", onclick: close }, "Close");
      panel.replaceChildren(make("p", { className: "notice warn" }, `${error.message} `, back));
    }
  });

  on("click", "[data-task]", ({ dataset }, event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    openTask(dataset.task, { index: dataset.index >= 0 ? dataset.index : null, attempt: dataset.attempt });
  });
  on("click", "#panel :is([data-tab], [data-attempt])", ({ dataset }, event) => {
    event.preventDefault();
    navigate({ ...LOG_VIEW, ...LIST_VIEW, tab: dataset.tab ?? "log", attempt: dataset.attempt });
  });
  on("click", "#panel [data-only]", ({ dataset }) => navigate({ state: dataset.only || null, from: null }));
  on("click", "#panel [data-from]", ({ dataset }) => navigate({ from: dataset.from }));
  on("click", "[data-close]", close);
  on("keydown", "body", (_, { key, target }) => {
    const emptiesSearch = target.type === "search" && target.value;
    if (key === "Escape" && !panel.hidden && !byId("dialog").open && !emptiesSearch) close();
  });
}
