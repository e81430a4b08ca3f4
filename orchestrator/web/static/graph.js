// The flowchart: colours its boxes by state, and lights the paths through one.

import { query } from "./address.js";
import { byId, on, setAttributes, when } from "./dom.js";
import { closedGroups, keepChosenTaskShown, openGroupsAround } from "./groups.js";
import { Viewport } from "./viewport.js";

const MOST_BOXES_TO_READ = 200;
const MOST_MATCHES_TO_UNFOLD = 20;
const TYPING_MS = 300;

let drawing, boxes, edges, viewport;
let flipped = null;
let isSeeking = false; // groups are being opened for a search

export function startGraph() {
  viewport = new Viewport(byId("canvas"), byId("viewport"));
  refresh();
  when("refreshed", refresh);
  when("navigated", followSelection);
  keepChosenTaskShown();
  // The panel takes room as it opens, and more for some of its tabs. The zoom stays as it is.
  new ResizeObserver(() => viewport.reveal(drawing.querySelector(".selected"))).observe(byId("main"));

  on("pointerover", "#canvas", (_, { target }) => trace(target.closest(".box")));
  on("pointerout", "#canvas", (_, { relatedTarget }) => relatedTarget?.closest("#canvas") || trace(null));
  on("focusin", ".box:focus-visible", (box) => {
    viewport.reveal(box);
    trace(box);
  });
  on("focusout", ".box", () => trace(null));
  on("click", "[data-flip]", (group) => (flipped = group.dataset.flip));
  on("click", "[data-zoom]", ({ dataset: { zoom } }) => (zoom === "fit" ? viewport.fit() : viewport.zoom(zoom)));

  let typing;
  on("input", "#find", () => {
    showMatches();
    clearTimeout(typing);
    typing = setTimeout(unfoldMatches, TYPING_MS);
  });
  on("keydown", "#find", (_, { key }) => key === "Enter" && !unfoldMatches() && matches()[0]?.focus());
}

function refresh() {
  const states = JSON.parse(byId("states").value);
  if (drawing !== byId("drawing")) adoptDrawing(states);
  for (const [id, box] of boxes) paint(box, id, ...(states[id] ?? ["pending", ""]));
  for (const edge of edges.all) {
    const ends = [edge.dataset.from, edge.dataset.to];
    edge.classList.toggle("unused", ends.some((id) => states[id]?.[0] === "skipped"));
  }
}

function adoptDrawing(states) {
  drawing = byId("drawing");
  boxes = new Map([...drawing.querySelectorAll(".box")].map((box) => [box.dataset.id, box]));
  const all = [...drawing.querySelectorAll(".edge")];
  edges = { all, from: Map.groupBy(all, (edge) => edge.dataset.from), to: Map.groupBy(all, (edge) => edge.dataset.to) };
  markSelected();
  const group = flipped && drawing.querySelector(`[data-flip="${CSS.escape(flipped)}"]`);
  const centre = group || (isSeeking && matches()[0]) || drawing.querySelector(".selected, .marked");
  [flipped, isSeeking] = [null, false];
  light(matches());
  if (viewport.isFitted) {
    viewport.fit();
    // A huge graph opens as a map. Any other opens large enough to read, at what failed or its beginning.
    if (centre || boxes.size <= MOST_BOXES_TO_READ) {
      viewport.approach(boxes.values().next().value);
      viewport.reveal(boxes.get([...boxes.keys()].find((id) => states[id]?.[0] === "failed")));
    }
  }
  if (centre) viewport.reveal(centre);
  group?.focus({ preventScroll: true });
}

function paint(box, id, state, counts) {
  const label = `${id}: ${counts || state.replaceAll("_", " ")}`;
  if (box.getAttribute("aria-label") === label) return;
  const caption = box.querySelector(".caption");
  caption.dataset.plain ??= caption.textContent;
  if (caption.textContent !== (counts || caption.dataset.plain)) caption.textContent = counts || caption.dataset.plain;
  setAttributes(box, { "data-state": state, "aria-label": label });
  box.querySelector(".mark").setAttribute("d", byId(`sign-${state}`).querySelector(".mark").getAttribute("d"));
}

function markSelected() {
  drawing.querySelector(".selected")?.classList.remove("selected");
  boxes.get(query().get("task"))?.classList.add("selected");
}

function followSelection() {
  const before = drawing.querySelector(".selected");
  markSelected();
  const selected = drawing.querySelector(".selected");
  if (selected === before) return;
  viewport.reveal(selected);
}

function light(elements) {
  for (const element of drawing.querySelectorAll(".lit")) element.classList.remove("lit");
  for (const element of elements) element.classList.add("lit");
  drawing.classList.toggle("tracing", elements.length > 0);
}

function trace(box) {
  light(box ? [box, ...walk(box.dataset.id, "from", "to"), ...walk(box.dataset.id, "to", "from")] : matches());
}

/** The edges and boxes that can be reached by leaving each edge at its `far` end. */
function* walk(start, near, far) {
  const seen = new Set([start]);
  for (const id of seen) {
    for (const edge of edges[near].get(id) ?? []) {
      seen.add(edge.dataset[far]);
      yield* [edge, boxes.get(edge.dataset[far])];
    }
  }
}

function isSought(name) {
  const text = byId("find")?.value.trim().toLowerCase();
  return Boolean(text) && name.toLowerCase().includes(text);
}

/** The boxes whose id or label has the text, and the closed groups that hide such a task. */
function matches() {
  if (!byId("find")?.value) return [];
  const hiding = new Set(closedGroups().flatMap(([group, tasks]) => (tasks.some(isSought) ? [group] : [])));
  return [...boxes].flatMap(([id, box]) => (hiding.has(id) || isSought(id) || isSought(box.querySelector("text").textContent) ? [box] : []));
}

function showMatches() {
  const found = matches();
  light(found);
  viewport.reveal(found[0]);
}

/** A text that many tasks have would unfold the whole DAG, so only the first few count. */
function unfoldMatches() {
  const hidden = new Set(closedGroups().flatMap(([, tasks]) => tasks.filter(isSought)));
  return (isSeeking = openGroupsAround([...hidden].slice(0, MOST_MATCHES_TO_UNFOLD)));
}
