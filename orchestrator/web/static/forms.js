// Forms that filter a list, and forms that are sent to the API as JSON.

import { navigate } from "./address.js";
import { ask } from "./dialog.js";
import { announce, make, on } from "./dom.js";
import { api } from "./server.js";

on("input", "[data-filter]", (form) => {
  const filters = [...new FormData(form)].map(([name, value]) => [name, value || null]);
  navigate({ ...Object.fromEntries(filters), offset: null }, { replace: true });
});
on("submit", "[data-filter]", (_, event) => event.preventDefault());
on("change", "[data-submit]", (field) => field.form.submit());

const AFTERWARDS = {
  "open-run": (run, route) => location.assign(`${route}/${encodeURIComponent(run.run_id)}`),
  "show-token": ({ token }) =>
    ask("Copy the token now: it is not shown again", "", make("pre", { className: "value" }, token)),
};

// These have method="dialog", so that the browser itself never puts their fields in an address.
on("submit", "form[data-route]", async (form, event) => {
  event.preventDefault();
  const { method, route, then } = form.dataset;
  const [complaint, button] = [form.querySelector("output"), form.querySelector("button")];
  const flags = [...form.querySelectorAll("[data-query]")].map((box) => [box.name, box.checked]);
  complaint.textContent = "";
  button.disabled = true;
  try {
    const answer = await api(method, `${route}?${new URLSearchParams(flags)}`, bodyOf(form));
    form.reset();
    announce("changed");
    AFTERWARDS[then]?.(answer, route);
  } catch (error) {
    complaint.textContent = error.message;
  }
  button.disabled = false;
});

function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:not([data-query])")) {
    const { into, kind } = field.dataset;
    const value = valueOf(field);
    if (value === undefined) continue;
    if (into) body[into] = { ...body[into], [field.name]: value };
    else body[field.name] = kind === "object" ? { ...body[field.name], ...value } : value;
  }
  const { keyedBy, asList } = form.dataset;
  if (!keyedBy) return asList === undefined ? body : [body];
  const { [keyedBy]: key, ...rest } = body;
  return { [key]: rest };
}

function valueOf(field) {
  const { kind = "string", empty } = field.dataset;
  if (kind === "boolean") return field.checked;
  if (field.value === "") return { null: null, text: "" }[empty];
  if (kind === "string" || kind === "text") return field.value;
  try {
    if (kind === "object" && !field.value.trim().startsWith("{")) throw new Error("it must be an object");
    return JSON.parse(field.value, keepDigits);
  } catch (error) {
    if (field.type === "number") return field.valueAsNumber; // such as .5 or 007
    throw new Error(`${field.name} is not valid JSON: ${error.message}`);
  }
}

/** JavaScript would round a long integer, and turn 1.0 into 1. */
function keepDigits(_, value, context) {
  return typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}
