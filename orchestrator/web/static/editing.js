// Adding, editing and deleting Variables, connections and pools. An edit sends only what has changed.

import { navigate } from "./address.js";
import { showTest } from "./connection_test.js";
import { ask, complain, confirm } from "./dialog.js";
import { announce, make, on, when } from "./dom.js";
import { api } from "./server.js";
import { onSubmit } from "./submitting.js";

const CONTENT = "[name]:not([data-key], [data-owner])";

/** One Variable, connection or pool: a team's, or with an empty `team` the whole cluster's. */
class Setting {
  constructor({ kind, noun, name, team }) {
    Object.assign(this, { kind, noun, name, team });
  }

  static ofRow = (element) => new Setting(element.closest("tr").dataset);

  static ofForm(form) {
    const typed = (selector) => form.querySelector(selector).value.trim();
    const { editor: kind, noun, name = typed("[data-key]"), team = typed("[data-owner]") } = form.dataset;
    return new Setting({ kind, noun, name, team });
  }

  toString() {
    return `the ${this.noun} “${this.name}”${this.team && ` of the team ${this.team}`}`;
  }

  query(more) {
    return `?${new URLSearchParams({ ...(this.team && { team: this.team }), ...more })}`;
  }

  get route() {
    return `/${this.kind}/${encodeURIComponent(this.name)}${this.query()}`;
  }

  get row() {
    return `tr[data-name="${CSS.escape(this.name)}"][data-team="${CSS.escape(this.team)}"]`;
  }

  put(fields, overwrite) {
    const route = `/${this.kind}${this.query({ overwrite })}`;
    if (this.kind === "connections") return api("POST", route, [{ ...fields, conn_id: this.name }]);
    return api("PATCH", route, { [this.name]: fields });
  }

  edit(fields) {
    return this.kind === "connections" ? api("PATCH", this.route, fields) : this.put(fields, true);
  }

  /** The server words these two for the command line. */
  explain(error) {
    if (error.status === 404) return `Someone has deleted ${this} meanwhile.`;
    return error.status === 409 ? `There is ${this} already.` : error.message;
  }
}

// The row that is being edited

let lastEdited = null;

on("click", "[data-edit]", (button) => {
  const { name, team } = Setting.ofRow(button);
  navigate({ edit: name, owner: team || null }, { replace: true });
});
on("click", "[data-close-editor]", closeEditor);
on("keydown", "form[data-name]", (_, { key }) => key === "Escape" && closeEditor());

function closeEditor() {
  navigate({ edit: null, owner: null }, { replace: true });
}

const opened = new WeakSet();

/** Fills in what a list does not show. That is a look at a secret, so it is done once. */
async function openEditor() {
  const form = document.querySelector("form[data-editor][data-name]");
  if (!form) return returnFocus();
  if (opened.has(form)) return;
  opened.add(form);
  lastEdited = Setting.ofForm(form);
  form.querySelector(CONTENT).focus();
  form.scrollIntoView({ block: "nearest" });
  const unshown = form.querySelectorAll("[data-load]");
  try {
    const stored = unshown.length && (await api("GET", lastEdited.route));
    for (const field of unshown) field.defaultValue = stored[field.name] ?? "";
  } catch (error) {
    report(form, Setting.ofForm(form).explain(error));
  }
  for (const field of unshown) field.readOnly = false;
}

function returnFocus() {
  if (lastEdited && document.activeElement === document.body) document.querySelector(`${lastEdited.row} [data-edit]`)?.focus();
  lastEdited = null;
}

when("refreshed", openEditor);

// Saving

onSubmit("form[data-editor]", async (form) => {
  const setting = Setting.ofForm(form);
  report(form, "");
  try {
    await ("name" in form.dataset ? saveEdit : saveNew)(setting, form);
  } catch (error) {
    report(form, setting.explain(error));
  }
  announce("changed");
});

async function saveEdit(setting, form) {
  const fields = changesIn(form);
  const names = Object.keys(fields).map((name) => name.replace("conn_", ""));
  if (names.length) await setting.edit(fields);
  confirm(names.length ? `Saved the ${new Intl.ListFormat("en").format(names)} of ${setting}.` : "Nothing was changed.");
  closeEditor();
}

async function saveNew(setting, form) {
  const fields = { ...(setting.kind === "variables" && { value: "" }), ...changesIn(form) };
  try {
    await setting.put(fields, false);
    confirm(`Added ${setting}.`);
  } catch (error) {
    if (error.status !== 409) throw error;
    const loss = setting.kind === "connections" ? "All of it is replaced, its password too." : "What it holds now is lost.";
    if (!(await ask(`Replace ${setting}?`, "Replace", make("p", {}, `It exists already. ${loss}`)))) return;
    await setting.put(fields, true);
    confirm(`Replaced ${setting}.`);
  }
  form.reset();
}

function changesIn(form) {
  const changes = {};
  for (const box of form.querySelectorAll("[data-empties]:checked")) changes[box.dataset.empties] = "";
  for (const field of form.querySelectorAll(CONTENT)) {
    // Whatever line breaks it was given, a text area has \n and an input has none.
    if (field.value === field.defaultValue.replace(/\r\n?|\n/g, field.type === "textarea" ? "\n" : "")) continue;
    if (field.type === "number") changes[field.name] = field.value === "" ? null : field.valueAsNumber;
    else changes[field.name] = "trimmed" in field.dataset ? field.value.trim() : field.value;
  }
  return changes;
}

function report(form, problem) {
  Object.assign(form.querySelector("output"), { textContent: problem, className: "notice whole bad" });
}

// The buttons of a row

function onRow(selector, act) {
  on("click", selector, async (button) => {
    const setting = Setting.ofRow(button);
    try {
      await act(setting, { ...button.dataset });
    } catch (error) {
      complain(setting.explain(error));
    }
    announce("changed");
  });
}

onRow("[data-delete]", async (setting, { delete: consequence }) => {
  if (!(await ask(`Delete ${setting}?`, "Delete", make("p", {}, consequence)))) return;
  await api("DELETE", setting.route);
  document.querySelector(`[data-keep] ${setting.row}`)?.remove(); // while another is edited, no refresh would
  confirm(`Deleted ${setting}.`);
});

// The copy is made first, so a failure halfway loses nothing.
onRow("[data-trim]", async (setting) => {
  const trimmed = new Setting({ ...setting, name: setting.name.trim() });
  const warning = make("p", {}, "Code that names it with the spaces will no longer find it.");
  if (!(await ask(`Rename ${setting} to “${trimmed.name}”?`, "Rename", warning))) return;
  const stored = await api("GET", setting.route);
  const { value, slots, description } = stored;
  try {
    await trimmed.put(setting.kind === "connections" ? stored : { value, slots, description }, false);
  } catch (error) {
    return complain(trimmed.explain(error));
  }
  await api("DELETE", setting.route);
  confirm(`Renamed it to “${trimmed.name}”.`);
});

onRow("[data-test]", (setting) => {
  const output = make("output");
  ask(`Test of ${setting}`, "", output);
  return showTest(output, setting, { stored: true });
});

on("click", "[data-test-draft]", async (button) => {
  const { form } = button;
  if (!form.reportValidity()) return;
  button.disabled = true;
  await showTest(form.querySelector("output"), Setting.ofForm(form), { stored: "name" in form.dataset, fields: changesIn(form) });
  button.disabled = false;
});
