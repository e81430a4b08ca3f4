// Forms that filter a list. It also loads those that are sent to the API.

import "./approval_form.js";
import "./asset_update.js";
import "./backfill_form.js";
import "./patch_buttons.js";
import "./range_clear.js";
import "./trigger_form.js";
import { navigate } from "./address.js";
import { on } from "./dom.js";

on("input", "[data-filter]", (form) => {
  const filters = [...new FormData(form)].map(([name, value]) => [name, value || null]);
  navigate({ ...Object.fromEntries(filters), offset: null }, { replace: true });
});
on("submit", "[data-filter]", (_, event) => event.preventDefault());
on("change", "[data-submit]", (field) => field.form.submit());
