// Forms that filter a list, and forms that are sent to the API as JSON.

import { navigate } from "./address.js";
import { ask } from "./dialog.js";
import { announce, make, on } from "./dom.js";
import { saving } from "./editing.js";
import { api, visit } from "./server.js";

on("input", "[data-filter]", (form) => {
  const filters = [...new FormData(form)].map(([name, value]) => [name, value || null]);
  navigate({ ...Object.fromEntries(filters), offset: null }, { replace: true });
});
on("submit", "[data-filter]", (_, event) => event.preventDefault());
on("change", "[data-submit]", (field) => field.form.submit());

// These have method="dialog", so that the browser itself never puts their fields in an address.
// A field hides the form's property of the same name, and a DAG's param may be called "dataset".
on("submit", "form[data-route]", async (form, event) => {
  event.preventDefault();
  if (sending.has(form)) return;
  const [route, then] = ["data-route", "data-then"].map((name) => form.getAttribute(name));
  const complaint = form.querySelector("output");
  complaint.textContent = "";
  setSending(form, true);
  try {
    const request = form.hasAttribute("data-keyed-by") ? saving(form, valueOf) : ["POST", filledIn(route, form), bodyOf(form)];
    const answer = await api(...request);
    // The form stays locked until the page has gone, or a second click would start a second run.
    if (then === "open-run") return visit(`${route}/${encodeURIComponent(answer.run_id)}`);
    if (then === "reload") return location.reload();
    form.reset();
    announce("changed");
    if (then === "show-token") showToken(answer.token);
  } catch (error) {
    complaint.textContent = error.message;
  }
  setSending(form, false);
});

const sending = new Set();

function setSending(form, isSending) {
  sending[isSending ? "add" : "delete"](form);
  form.querySelector("button").disabled = isSending;
}

// The Back button brings a page back as it was left.
addEventListener("pageshow", ({ persisted }) => persisted && sending.forEach((form) => setSending(form, false)));

function showToken(token) {
  ask("Copy the token now: it is not shown again", "", make("pre", { className: "value" }, token));
}

/** The route, with a field's value where it has that field's name in braces. */
function filledIn(route, form) {
  for (const { name, value } of form.querySelectorAll("[data-in-route]")) {
    route = route.replace(`{${name}}`, encodeURIComponent(value));
  }
  return route;
}

function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:not([data-in-route])")) {
    const { into, kind } = field.dataset;
    if (kind === "member") {
      body[field.name] = [...(body[field.name] ?? []), ...(field.checked ? [JSON.parse(field.value)] : [])];
      continue;
    }
    const value = valueOf(field);
    if (value === undefined) continue;
    if (into) body[into] = { ...body[into], [field.name]: value };
    else body[field.name] = kind === "object" ? { ...body[field.name], ...value } : value;
  }
  return body;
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
