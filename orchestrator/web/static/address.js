// The query string holds all that a view shows, so every view can be linked to.

import { announce, on } from "./dom.js";

export const query = () => new URLSearchParams(location.search);

/** A value may be a list; null takes the key out. */
export function navigate(changes, { replace = false } = {}) {
  const params = query();
  for (const [key, value] of Object.entries(changes)) {
    params.delete(key);
    for (const each of [value ?? []].flat()) params.append(key, each);
  }
  const url = location.pathname + (params.size ? `?${params}` : "");
  history[replace ? "replaceState" : "pushState"](null, "", url);
  announce("navigated");
}

addEventListener("popstate", () => announce("navigated"));

on("click", "[data-groups]", (button) => navigate({ groups: button.dataset.groups, flip: null }));

on("click", "[data-flip]", (group) => {
  const flipped = new Set(query().getAll("flip"));
  if (!flipped.delete(group.dataset.flip)) flipped.add(group.dataset.flip);
  navigate({ flip: [...flipped] });
});
