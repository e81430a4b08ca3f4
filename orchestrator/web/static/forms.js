// Forms that filter a list, and forms that are sent to the API as JSON.

import "./asset_update.js";
import "./backfill_form.js";
import "./patch_buttons.js";
import "./range_clear.js";
import "./trigger_form.js";
import { navigate } from "./address.js";
import { announce, on } from "./dom.js";
import { parseJson } from "./json.js";
import { paramsIn } from "./params.js";
import { api } from "./server.js";
import { LEAVING, onSubmit } from "./submitting.js";

on("input", "[data-filter]", (form) => {
  const filters = [...new FormData(form)].map(([name, value]) => [name, value || null]);
  navigate({ ...Object.fromEntries(filters), offset: null }, { replace: true });
});
on("submit", "[data-filter]", (_, event) => event.preventDefault());
on("change", "[data-submit]", (field) => field.form.submit());

onSubmit("form[data-route]:not([data-purpose])", async (form) => {
  const [route, then] = ["data-route", "data-then"].map((name) => form.getAttribute(name));
  await api("POST", route, bodyOf(form));
  if (then === "reload") {
    location.reload();
    return LEAVING;
  }
  form.reset();
  announce("changed");
});

function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:not([data-params] *)")) {
    if (field.dataset.kind === "member") {
      body[field.name] = [...(body[field.name] ?? []), ...(field.checked ? [JSON.parse(field.value)] : [])];
    } else {
      body[field.name] = valueOf(field);
    }
  }
  for (const box of form.querySelectorAll("[data-params]")) body[box.dataset.params] = paramsIn(box);
  return body;
}

function valueOf(field) {
  const { kind = "string", empty } = field.dataset;
  if (kind === "boolean") return field.checked;
  if (field.value === "") return { null: null, text: "" }[empty];
  if (kind === "string" || kind === "text") return field.value;
  try {
    if (kind === "object" && !field.value.trim().startsWith("{")) throw new Error("it must be an object");
    return parseJson(field.value);
  } catch (error) {
    if (field.type === "number") return field.valueAsNumber; // such as .5 or 007
    throw new Error(`${field.name} is not valid JSON: ${error.message}`);
  }
}
