// The fields of params, and the Conf beside them. Both show the same values, so neither overrules the other unseen.

import { parseJson, typeOf } from "./json.js";
import { KINDS } from "./param_kinds.js";

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** One param. Until its field is edited, its value is exactly the one that it was given. */
class Param {
  value;

  constructor(row) {
    Object.assign(this, JSON.parse(row.dataset.param));
    this.row = row;
    this.inputs = [...row.querySelectorAll("input, select, textarea")];
    // A field hides its form's property of the same name. Those of every element have to stay.
    if (this.name in Element.prototype) this.inputs[0].removeAttribute("name");
    this.set("value" in row.dataset ? parseJson(row.dataset.value) : undefined);
  }

  set(value) {
    this.value = value;
    const [input] = this.inputs;
    const isEmpty = value === undefined || value === null;
    if (this.kind === "boolean") input.checked = value === true;
    else if (this.kind === "choices") this.#tick(Array.isArray(value) ? value : []);
    else input.value = isEmpty ? "" : KINDS[this.kind].show(value);
    this.#flag(!isEmpty && !this.#holds(value));
  }

  takeInput() {
    this.#flag(false);
    try {
      this.value = this.#read();
    } catch (error) {
      this.inputs[0].setCustomValidity(`This is not valid JSON: ${error.message}`);
    }
  }

  #tick(values) {
    for (const box of this.inputs) box.checked = values.some((value) => same(value, parseJson(box.value)));
  }

  #read() {
    const [input] = this.inputs;
    if (this.kind === "boolean") return input.checked;
    if (this.kind === "choices") return this.inputs.filter((box) => box.checked).map((box) => parseJson(box.value));
    return input.value === "" ? this.empty : KINDS[this.kind].read(input.value, this.types);
  }

  #holds(value) {
    if (value === "" && this.types.includes("string")) return true; // though a field that is emptied may give null
    if (this.kind === "moment") return this.inputs[0].value !== "";
    const sorted = (each) => (this.kind === "choices" && Array.isArray(each) ? each.map((item) => JSON.stringify(item)).sort() : each);
    return same(sorted(this.#read()), sorted(value));
  }

  /** Says so if the field cannot show the value, as a number's cannot show a text. */
  #flag(isBeyond) {
    const note = this.row.querySelector(".beyond");
    note.hidden = !isBeyond;
    note.textContent = isBeyond ? `Its value is ${JSON.stringify(this.value)}, which this field cannot show.` : "";
    this.inputs[0].required = this.required && !isBeyond;
    this.inputs[0].setCustomValidity("");
  }
}

class Params {
  #others = []; // the entries of Conf that have no field

  constructor(box) {
    this.params = [...box.querySelectorAll("[data-param]")].map((row) => new Param(row));
    this.conf = box.querySelector("[data-conf]");
    for (const param of this.params) {
      param.row.addEventListener("input", () => {
        param.takeInput();
        this.#writeConf();
      });
    }
    if (!this.conf) return;
    this.conf.addEventListener("input", () => this.#readConf());
    this.conf.addEventListener("change", () => this.#writeConf());
    this.#readConf();
    this.#writeConf();
  }

  values() {
    const given = this.params.filter(({ value }) => value !== undefined).map(({ name, value }) => [name, value]);
    return Object.fromEntries([...given, ...this.#others]);
  }

  /** A param that Conf does not name keeps what its field has. */
  #readConf() {
    try {
      const conf = parseJson(this.conf.value.trim() || "{}");
      if (typeOf(conf) !== "object") throw new Error('it must be an object, such as {"limit": 10}');
      for (const param of this.params) {
        if (Object.hasOwn(conf, param.name) && !same(conf[param.name], param.value)) param.set(conf[param.name]);
      }
      this.#others = Object.entries(conf).filter(([key]) => !this.params.some(({ name }) => name === key));
      this.conf.setCustomValidity("");
    } catch (error) {
      this.conf.setCustomValidity(`Conf is not valid JSON: ${error.message}`);
    }
  }

  #writeConf() {
    if (!this.conf?.validity.valid) return; // what is half typed stays
    const values = this.values();
    this.conf.value = Object.keys(values).length ? JSON.stringify(values, null, 2) : "";
  }
}

const box = document.querySelector("[data-params]");
const params = box && new Params(box);

export const paramValues = () => params.values();
