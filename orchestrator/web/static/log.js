// Reads a log into an element, piece by piece, and only ever as text.

import { announce, byId } from "./dom.js";
import { repeat } from "./polling.js";
import { request } from "./server.js";

const MOST_CHARACTERS = 2_000_000;
const NEAR_THE_END = 40;
const COLOUR_CODES = /\x1b\[[0-9;]*[A-Za-z]/g;
const progress = new WeakMap();

/** The Log page comes with what has been printed so far, and reads on from there. */
export function startLogPage() {
  repeat(async () => {
    const log = byId("log");
    if (log.dataset.keep && (await followLog(log))) announce("changed");
  });
}

/** Reads what is new. Resolves to whether more is there already. */
export async function followLog(element) {
  if (!progress.has(element)) progress.set(element, { cursor: element.dataset.cursor ?? 0, decoder: new TextDecoder() });
  const reading = progress.get(element);
  if (reading.state === "end") return false;
  const response = await request(`/api/v1${element.dataset.keep}&after=${reading.cursor}`);
  const text = reading.decoder.decode(await response.arrayBuffer(), { stream: true });
  reading.cursor = response.headers.get("X-Cursor");
  reading.state = response.headers.get("X-Log");
  if (text) append(element, text.replace(COLOUR_CODES, ""));
  return reading.state === "more";
}

function append(element, text) {
  const follows = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END;
  element.append(text);
  if (element.textContent.length > MOST_CHARACTERS) {
    const rest = element.textContent.slice(-MOST_CHARACTERS / 2);
    element.textContent = `… the start is cut; the plain text has all of it …\n${rest}`;
  }
  if (follows) element.scrollTop = element.scrollHeight;
}
