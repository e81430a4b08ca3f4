// The form that answers a task which waits for a person.

import { paramValues } from "./params.js";
import { api } from "./server.js";
import { LEAVING, onSubmit } from "./submitting.js";

onSubmit('form[data-purpose="answer"]', async (form) => {
  const options = [...form.querySelectorAll("[data-option]:checked")].map((box) => JSON.parse(box.value));
  const answer = { id: Number(form.getAttribute("data-approval")), options, params: paramValues() };
  await api("POST", form.getAttribute("data-route"), answer);
  location.reload();
  return LEAVING;
});
