// Editing a record in the form that adds one. Only the fields that change are sent.

import { on } from "./dom.js";

// With its key, the field marked `data-owner` says which record it is: a team's, or the cluster's.
const CONTENT = "[name]:not([data-existing], [data-owner])";

on("click", "[data-edit]", ({ dataset }) => {
  const form = document.querySelector("form[data-keyed-by]");
  form.reset();
  for (const [name, value] of Object.entries(JSON.parse(dataset.edit))) {
    const field = form.elements[name];
    field.value = value ?? "";
    field.dataset.was = field.value;
  }
  setEditing(form, true);
  form.querySelector("input:not([readonly]), textarea").focus();
});

on("reset", "form[data-keyed-by]", (form) => {
  for (const field of form.querySelectorAll("[data-was]")) delete field.dataset.was;
  setEditing(form, false);
});

on("change", "[data-existing]", (box) => showWhatIsKept(box.form, box.checked));

function setEditing(form, isEditing) {
  form.elements[form.dataset.keyedBy].readOnly = isEditing;
  form.querySelector("[data-owner]").readOnly = isEditing;
  form.querySelector('[type="reset"]').hidden = !isEditing;
  const box = form.querySelector("[data-existing]");
  if (box) Object.assign(box, { checked: isEditing, disabled: isEditing });
  showWhatIsKept(form, isEditing);
}

function showWhatIsKept(form, isEditing) {
  for (const field of form.querySelectorAll(CONTENT)) {
    if (field.name === form.dataset.keyedBy) continue;
    field.dataset.hint ??= field.placeholder;
    field.placeholder = !isEditing ? field.dataset.hint : "was" in field.dataset ? "" : "unchanged";
    field.required = !isEditing && "needed" in field.dataset;
  }
}

/** The request that saves the form's record. `valueOf` reads a field that is not empty. */
export function saving(form, valueOf) {
  const { route, keyedBy } = form.dataset;
  const key = form.elements[keyedBy].value;
  const changed = [...form.querySelectorAll(CONTENT)]
    .filter((field) => field.name !== keyedBy && field.value !== (field.dataset.was ?? ""))
    .map((field) => [field.name, field.value === "" ? emptied(field) : valueOf(field)]);
  const fields = Object.fromEntries(changed);
  const box = form.querySelector("[data-existing]");
  const team = form.querySelector("[data-owner]").value.trim();
  const query = team && `?${new URLSearchParams({ team })}`;
  if (!box) return ["PATCH", route + query, { [key]: fields }];
  if (box.checked) return ["PATCH", `${route}/${encodeURIComponent(key)}${query}`, fields];
  return ["POST", route + query, [{ [keyedBy]: key, ...fields }]];
}

function emptied(field) {
  if (field.dataset.empty === "null") return null;
  if (field.type === "number") throw new Error(`${field.name} is empty. Give it a number.`);
  return "";
}
