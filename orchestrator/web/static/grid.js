// The grid's squares are not elements, so the one that is meant is worked out from its place.

import { query } from "./address.js";
import { byId, on, setAttributes, when } from "./dom.js";
import { keepChosenTaskShown } from "./groups.js";
import { openTask } from "./panel.js";

const KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let cells = null;
let cursor = null;
let revealed = "";

export function startGrid() {
  byId("grid").scrollLeft = byId("grid").scrollWidth;
  refresh();
  keepChosenTaskShown();
  // The panel takes room as it opens, and more for some of its tabs.
  new ResizeObserver(revealChosen).observe(byId("grid"));
  when("refreshed", refresh);
  when("navigated", markChosen);

  // The heading learns of a choice only with its next refresh.
  on("click", "#heading .tabs > a", (tab) => {
    const run = query().get("run");
    if (run) tab.pathname = tab.pathname.replace(/(\/dags\/[^/]+\/runs\/)[^/]+/, `$1${encodeURIComponent(run)}`);
  });
  on("pointermove", "#squares", (_, event) => point(...cellAt(event)));
  on("pointerout", "#squares", () => (byId("pointed").textContent = ""));
  on("click", "#squares", (_, event) => {
    point(...cellAt(event));
    openPointed();
  });
  on("focusin", "#squares:focus-visible", () => point(...(cursor ?? [Infinity, 0])));
  on("keydown", "#squares", (_, event) => {
    const step = KEY_STEPS[event.key];
    if (event.key === "Enter" && cursor) openPointed();
    if (!step) return;
    event.preventDefault();
    point(...(cursor ?? [Infinity, 0]).map((at, axis) => at + step[axis]));
    shape("cursor").scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

function refresh() {
  cells = JSON.parse(byId("squares")?.dataset.cells ?? "null");
  markChosen();
}

const shape = (name) => byId("cursors").querySelector(`.${name}`);
const within = (number, count) => Math.max(0, Math.min(count - 1, Math.floor(number)));

function cellAt({ clientX, clientY }) {
  const { left, top } = byId("squares").getBoundingClientRect();
  return [(clientX - left) / cells.size, (clientY - top) / cells.size];
}

function outline(name, column, row) {
  const side = column < 0 || row < 0 ? 0 : cells.size - 2;
  setAttributes(shape(name), { x: column * cells.size + 1, y: row * cells.size + 1, width: side, height: side });
}

function point(x, y) {
  const [column, row] = (cursor = [within(x, cells.runs.length), within(y, cells.tasks.length)]);
  const state = cells.states[cells.columns[column][row]] ?? "not in this run";
  outline("cursor", column, row);
  setAttributes(shape("line"), { y: row * cells.size, width: "100%", height: cells.size });
  byId("pointed").textContent = `${cells.tasks[row]} in ${cells.runs[column]}: ${state.replaceAll("_", " ")}`;
}

function openPointed() {
  openTask(cells.tasks[cursor[1]], { run: cells.runs[cursor[0]] });
}

function markChosen() {
  if (!cells) return;
  const [run, task] = [query().get("run") ?? byId("heading").dataset.run, query().get("task")];
  const [column, row] = [cells.runs.indexOf(run), cells.tasks.indexOf(task)];
  outline("chosen", column, row);
  const chosen = JSON.stringify([run, task, column < 0, row < 0]);
  if (revealed !== (revealed = chosen)) revealChosen();
}

/** Scrolls the chosen square, or else the chosen run's column, clear of the names and the bars. */
function revealChosen() {
  if (!cells || !(query().has("run") || query().has("task"))) return;
  const grid = byId("grid");
  const hasSquare = shape("chosen").getAttribute("width") !== "0";
  const target = (hasSquare ? shape("chosen") : grid.querySelector(".bars [aria-current] .reach"))?.getBoundingClientRect();
  if (!target) return;
  const [room, corner] = [grid, grid.querySelector(".corner")].map((each) => each.getBoundingClientRect());
  const beyond = (low, high, least, most) => Math.min(0, low - least - cells.size) + Math.max(0, high - most + cells.size);
  grid.scrollLeft += beyond(target.left, target.right, corner.right, room.left + grid.clientWidth);
  if (hasSquare) grid.scrollTop += beyond(target.top, target.bottom, corner.bottom, room.top + grid.clientHeight);
}
