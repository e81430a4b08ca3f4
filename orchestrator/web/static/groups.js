// Opens the groups that hide a task which is asked for, in the graph and in the grid.

import { navigate, query } from "./address.js";
import { when } from "./dom.js";

/** Each closed group with all the tasks within it, also one that is inside another. */
export const closedGroups = () => Object.entries(JSON.parse(document.querySelector("[data-closed]")?.dataset.closed ?? "{}"));

/** Returns whether any had to be opened. */
export function openGroupsAround(tasks) {
  const groups = closedGroups().filter(([, members]) => tasks.some((task) => members.includes(task)));
  if (!groups.length) return false;
  // From what is drawn and not from the address, so that asking twice does not close them again.
  const flipped = new Set(JSON.parse(document.querySelector("[data-closed]").dataset.flipped));
  for (const [group] of groups) if (!flipped.delete(group)) flipped.add(group);
  navigate({ flip: [...flipped] }, { replace: true });
  return true;
}

/** Only when another task is chosen, or its group could never be closed. */
export function keepChosenTaskShown() {
  let chosen = null;
  const follow = () => {
    if (chosen !== (chosen = query().get("task")) && chosen) openGroupsAround([chosen]);
  };
  when("navigated", follow);
  follow();
}
