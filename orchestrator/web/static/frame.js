// The top bar, and the keys that work on every page.

import { complain } from "./dialog.js";
import { on } from "./dom.js";
import { remember } from "./preferences.js";
import { logOut } from "./server.js";
import "./zone.js";

on("click", "#theme", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  remember("theme", dataset.theme);
});

on("click", "#logout", () => logOut().catch((error) => complain(`You are still logged in. ${error.message}`)));

on("keydown", "body", (_, event) => {
  const search = document.querySelector('input[type="search"]');
  if (event.key === "/" && search && !event.target.matches("input, textarea")) {
    event.preventDefault();
    search.focus();
  }
});

// Shapes in a drawing are not buttons by nature.
on("keydown", 'g[role="button"]', (shape, event) => {
  if (event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  shape.dispatchEvent(new MouseEvent("click", { bubbles: true }));
});
