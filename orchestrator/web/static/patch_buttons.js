// Buttons that set something through the API without asking, as it can be set back or was explained beside them.

import { complain } from "./dialog.js";
import { announce, on } from "./dom.js";
import { api } from "./server.js";

on("click", "[data-patch]", async ({ dataset }, { detail: clicks }) => {
  if (clicks > 1) return; // a double click is one wish
  await api("PATCH", dataset.patch, JSON.parse(dataset.body)).catch((error) => complain(error.message));
  announce("changed");
});
