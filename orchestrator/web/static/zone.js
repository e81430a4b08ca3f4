// The time zone of the pages: the device's, until the reader chooses another.

import { ask } from "./dialog.js";
import { make, on } from "./dom.js";
import { recalled, remember } from "./preferences.js";

const ofDevice = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
const chosen = () => decodeURIComponent(recalled("chosen-zone"));

/** Has the page drawn again if it was drawn for another zone. */
function follow() {
  remember("zone", chosen() || ofDevice);
  const { asked } = document.querySelector('meta[name="zone"]').dataset;
  // By the cookie as it was stored: one that the browser refuses must not reload for ever.
  if (asked !== (recalled("zone") || "UTC")) location.reload();
}

follow();

on("click", "#zone", async () => {
  const option = (value, label) => make("option", { value, selected: value === chosen() }, label);
  const names = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  const others = [...names].map((name) => option(name, name.replaceAll("_", " ")));
  const choice = make("select", {}, option("", `This device's (${ofDevice})`), ...others);
  if (!(await ask("Show times in", "Save", make("label", {}, "Time zone", choice)))) return;
  remember("chosen-zone", choice.value);
  follow();
});
