// Buttons that change something.

import { ask, complain } from "./dialog.js";
import { announce, make, on } from "./dom.js";
import { PreviewedChange } from "./preview.js";
import { api } from "./server.js";
import { unpause } from "./unpause.js";

export function onPress(selector, act) {
  let isBusy = false; // a double click is one wish
  on("click", selector, async (button, { detail: clicks }) => {
    if (isBusy || clicks > 1) return;
    isBusy = true;
    try {
      // A copy, since the page may be refreshed while a question is open.
      await act({ ...button.dataset }, button);
    } catch (error) {
      complain(error.message);
    }
    isBusy = false;
    announce("changed");
  });
}

function noteIfDelayed(effect) {
  if (effect?.applied === false) complain("No coordinator is leading. This takes effect as soon as one is.");
}

onPress("[data-call]", async ({ call, route, question }, button) => {
  if (await ask(question, button.textContent)) noteIfDelayed(await api(call, route));
});

onPress("[data-reveal]", async ({ reveal }) => {
  const { key, value } = await api("GET", reveal);
  await ask(key, "", make("pre", { className: "value" }, value));
});

onPress("[data-pause]", async ({ pause: route }, button) => {
  await (button.getAttribute("aria-checked") === "true" ? api("PATCH", route, { paused: true }) : unpause(route));
});

onPress("[data-unpause]", ({ unpause: route }) => unpause(route));

onPress("[data-cancel]", async ({ cancel: route }, button) => {
  const change = new PreviewedChange(`${route}/cancel`, {}, "It fails");
  noteIfDelayed(await change.offer("Kill this run's tasks, and fail it?", button.textContent));
});

onPress("[data-change]", async ({ change: action, route, name, at, to }) => {
  const wish = { task: name, map_index: at && Number(at), state: to };
  const change = new PreviewedChange(`${route}/${action}`, wish, "This touches");
  const options = name ? [change.option("downstream", "And every task below it", !to)] : [];
  if (!to) options.push(change.option("only_failed", "Only what failed"), ...(await newerCode(change)));
  const subject = name ? name + (at ? `[${at}]` : "") : "the whole run";
  const title = to ? `Mark ${subject} as ${to}?` : `Run ${subject} again?`;
  noteIfDelayed(await change.offer(title, to ? "Mark" : "Clear", ...options));
});

/** Whoever runs a task again after a submission most likely wants what was submitted. */
async function newerCode(change) {
  const { version, newest_version: newest } = await change.dryRun();
  if (version === newest) return [];
  const label = `Move the run to the newest code, version ${newest} (now ${version})`;
  return [change.option("latest", label, true)];
}
