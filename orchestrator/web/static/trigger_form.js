// The form that starts a run.

import { ask } from "./dialog.js";
import { byId, make, on } from "./dom.js";
import { fromWall, written } from "./moments.js";
import { paramValues } from "./params.js";
import { api, root, visit } from "./server.js";
import { LEAVING, onSubmit } from "./submitting.js";

/** What is typed without an offset is in the reader's zone. */
function momentIn(id) {
  const { value, disabled } = byId(id);
  const wall = value.trim().match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?$/i);
  if (disabled || !value.trim()) return undefined;
  if (wall) return fromWall(`${wall[1]}T${wall[2] ?? "00:00"}`);
  if (/\d:\d\d.*(z|utc|[+-]\d\d(:?\d\d)?)$/i.test(value.trim())) return value;
  throw new Error(`"${value}" is not a date. Write it as 2025-01-31, 2025-01-31 06:00 or 2025-01-31T06:00+01:00.`);
}

on("change", "#no-date", ({ checked }) => {
  for (const id of ["logical-date", "interval-start", "interval-end"]) byId(id).disabled = checked;
});

onSubmit('form[data-purpose="trigger"]', async (form) => {
  const route = form.getAttribute("data-route");
  const wish = {
    conf: paramValues(),
    run_id: byId("run-id").value.trim() || undefined,
    note: byId("run-reason").value.trim() || undefined,
    no_date: byId("no-date")?.checked,
    logical_date: momentIn("logical-date"),
    data_interval_start: momentIn("interval-start"),
    data_interval_end: momentIn("interval-end"),
  };
  if (wish.logical_date && !(await isWanted(route, wish.logical_date))) return;
  const run = await api("POST", route, wish);
  visit(`${route}/${encodeURIComponent(run.run_id)}`);
  return LEAVING;
});

/** Whoever names a date that has a run mostly wants that run cleared, and not a second one. */
async function isWanted(route, date) {
  const found = await api("GET", `${route}?${new URLSearchParams({ earliest: date, latest: date, limit: 10 })}`);
  const runs = found.filter((run) => run.logical_date);
  if (!runs.length) return true;
  const line = ({ run_id: id, state }) =>
    make("p", { className: "id" }, make("a", { href: `${root}${route}/${encodeURIComponent(id)}` }, id), `: ${state}`);
  const advice = make("p", {}, "To repeat its work, open it and clear it. Another run would work on the same date beside it.");
  return ask(`${written(runs[0].logical_date)} already has a run`, "Start another run", ...runs.map(line), advice);
}
