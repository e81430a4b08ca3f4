// Keeps each element marked `data-live` as the server would draw it now.

import { announce, byId } from "./dom.js";
import { morph } from "./morph.js";
import { newsReader, repeat } from "./polling.js";
import { currentRoute } from "./server.js";

export function startLive() {
  const read = newsReader();
  // A page about all DAGs costs the server more, and asks less often.
  const pauseMs = Number(document.querySelector("[data-every]")?.dataset.every) || undefined;
  repeat(async () => {
    const shape = document.querySelector("[data-shape]")?.dataset.shape ?? "";
    const page = await read(currentRoute() + location.search, { "X-Shape": shape });
    if (!page) return;
    for (const fresh of page.querySelectorAll("[data-live]")) {
      if (fresh.dataset.live === "whole") byId(fresh.id).replaceWith(fresh);
      else morph(byId(fresh.id), fresh);
    }
    announce("refreshed");
  }, pauseMs);
}
