// What the forms about a range of dates share.

import { navigate, query } from "./address.js";
import { byId } from "./dom.js";
import { fromWall } from "./moments.js";

/** Both ends are included, so a day with no time counts whole. Null until both days are given. */
export function chosenRange() {
  const [first, last, lastTime] = [byId("from").value, byId("to").value, byId("to-time").value];
  if (!first || !last) return null;
  return {
    first: fromWall(`${first}T${byId("from-time").value || "00:00"}`),
    last: fromWall(`${last}T${lastTime || "23:59"}:59.999999`),
  };
}

/** Fills the form in from the address, and from then on keeps the address like the form. */
export function keepInAddress(form) {
  const fields = [...form.querySelectorAll("[name]:not([data-params] *)")];
  const isBox = (field) => ["checkbox", "radio"].includes(field.type);
  const given = query();
  // A box that is not ticked leaves no trace, so the defaults hold only for an address without a range.
  for (const field of fields.filter((each) => given.has(each.name) || (each.type === "checkbox" && given.has("from")))) {
    if (isBox(field)) field.checked = given.getAll(field.name).includes(field.value);
    else field.value = given.get(field.name);
  }
  form.addEventListener("input", () => {
    const values = Object.fromEntries(fields.map(({ name }) => [name, []]));
    for (const field of fields) if (isBox(field) ? field.checked : field.value) values[field.name].push(field.value);
    navigate(values, { replace: true });
  });
}
