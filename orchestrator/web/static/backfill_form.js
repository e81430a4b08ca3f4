// The form that starts a backfill, with a preview that follows what is typed.

import { byId, make, on } from "./dom.js";
import { written } from "./moments.js";
import { paramValues } from "./params.js";
import { chosenRange, keepInAddress } from "./range_form.js";
import { api, visit } from "./server.js";
import { LEAVING, onSubmit } from "./submitting.js";
import { counted } from "./words.js";

const FORM = 'form[data-purpose="backfill"]';
const TYPING_MS = 250;
const ACTIONS = { new: "New run", again: "Run again", left: "Left alone" };

const form = document.querySelector(FORM);
let shown = null; // the request whose preview is on the screen
let requests = 0;
let timer;

function wish() {
  const again = document.querySelector("#again :checked").value;
  const most = byId("most-runs").valueAsNumber || null;
  byId("latest").disabled = again === "none";
  byId("backwards").disabled = most === null;
  const ticked = (id) => byId(id).checked && !byId(id).disabled;
  const range = chosenRange();
  const options = { again, latest: ticked("latest"), max_active_runs: most, backwards: ticked("backwards") };
  return range && { ...range, ...options, conf: paramValues() };
}

async function refresh() {
  const [mine, wanted] = [++requests, wish()];
  const dates = wanted && (await api("POST", form.getAttribute("data-route"), { ...wanted, dry_run: true }).catch((error) => error));
  if (mine !== requests) return;
  const isListed = Array.isArray(dates);
  const content = isListed ? describe(dates) : [make("p", { className: dates ? "notice bad" : "muted" }, dates?.message ?? "Choose the first and the last day.")];
  byId("dates").replaceChildren(...content);
  byId("dates").ariaBusy = "false";
  shown = isListed && dates.some((date) => date.action !== "left") ? { ...wanted, preview: dates[0].preview } : null;
  byId("start").disabled = !shown;
}

function outdate() {
  requests++;
  shown = null;
  byId("start").disabled = true;
  byId("dates").ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
}

/** A task's `ds` is the day in UTC, which need not be the reader's. */
function remarksOn({ logical_date: date, state_before: state, keeps_older_code: isBehind }) {
  const day = new Date(date).toISOString().slice(0, 10);
  const remarks = [!written(date).startsWith(day) && `${day} in UTC`, state && `its run: ${state}`, isBehind && "on older code"];
  return remarks.filter(Boolean).join(", ");
}

function describe(dates) {
  if (!dates.length) return [make("p", {}, "The schedule has no date in that range whose time has come.")];
  const count = (action) => dates.filter((date) => date.action === action).length;
  const parts = [[count("new"), "new"], [count("again"), "run again"], [count("left"), "left alone"]];
  const sum = parts.filter(([number]) => number).map(([number, words]) => `${number.toLocaleString("en")} ${words}`);
  const item = (date) =>
    make(
      "li",
      { className: date.action },
      make("span", { className: "time" }, written(date.logical_date)),
      " ",
      make("strong", {}, ACTIONS[date.action]),
      " ",
      make("span", { className: "muted" }, remarksOn(date)),
    );
  return [
    make("p", { id: "dates-sum" }, make("strong", {}, `${counted(dates.length, "date")}: `), sum.join(", "), "."),
    make("ol", { className: "dates", tabIndex: 0 }, ...dates.map(item)),
  ];
}

if (form) {
  keepInAddress(form);
  on("input", FORM, outdate);
  new MutationObserver(outdate).observe(byId("dag-version"), { attributes: true }); // its schedule may be another now
  refresh();
}

onSubmit(FORM, async () => {
  if (!shown) return;
  const dates = await api("POST", form.getAttribute("data-route"), shown).catch((error) => {
    setTimeout(outdate); // once the form is unlocked
    throw error;
  });
  visit(`/backfills/${dates[0].backfill_id}`);
  return LEAVING;
});
