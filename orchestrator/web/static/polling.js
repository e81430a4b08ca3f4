// Asks again and again. Between two short requests a viewer costs the server nothing.

import { byId, when } from "./dom.js";
import { request } from "./server.js";

const PAUSE_MS = 400;
const PAUSE_AFTER_ERROR_MS = 2000;

/** Calls `step` while the tab is visible, and at once after a change. Calls never overlap. */
export async function repeat(step, pauseMs = PAUSE_MS) {
  let wake = () => {};
  let isDue = false;
  for (const name of ["navigated", "changed", "visibilitychange"]) {
    when(name, () => {
      isDue = true;
      wake();
    });
  }
  const sleep = (ms) =>
    new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, ms);
    });
  // What is that costly has only just been drawn.
  if (pauseMs > PAUSE_MS) await sleep(pauseMs);
  for (;;) {
    isDue = false;
    const pause = document.hidden ? PAUSE_AFTER_ERROR_MS : await attempt(step, pauseMs);
    if (!isDue) await sleep(pause);
  }
}

let failing = null;

async function attempt(step, pauseMs) {
  const began = performance.now();
  try {
    await step();
    if (failing === step) byId("connection").textContent = "";
    // The server may hold an answer for a moment. A slow one means that it is busy, which more
    // questions would not help.
    const took = performance.now() - began;
    return Math.max(pauseMs - took, took);
  } catch (error) {
    failing = step;
    const cause = error instanceof TypeError ? "The server's answer broke off." : error.message;
    byId("connection").textContent = `Not up to date. ${cause}`;
    return PAUSE_AFTER_ERROR_MS;
  }
}

/** Gives a function that fetches a document, or null if it is the same as last time. */
export function newsReader() {
  let tag = "";
  return async (route, headers) => {
    const known = tag;
    tag = "";
    const response = await request(route, { headers: { "If-None-Match": known, ...headers } });
    const html = response.status === 304 ? null : await response.text();
    tag = response.headers.get("ETag");
    return html && new DOMParser().parseFromString(html, "text/html");
  };
}

/** Gives a function that fetches a text. One that is the same as last time is not sent again. */
export function textReader() {
  let last = { tag: "" };
  return async (route) => {
    const known = last;
    const response = await request(route, { headers: { "If-None-Match": known.tag } });
    if (response.status === 304) return known.text;
    last = { text: await response.text(), tag: response.headers.get("ETag") ?? "" };
    return last.text;
  };
}
