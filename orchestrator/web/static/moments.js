// Between instants, and the times on a wall clock in the reader's zone.

import { zone } from "./server.js";

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;
const offsets = new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });

/** Such as "+01:00". */
const offsetAt = (ms) => offsets.format(ms).match(/[+-]\d\d:\d\d/)?.[0] ?? "+00:00";
const lengthOf = (offset) => -Date.parse(`1970-01-01T00:00:00${offset}`);

/** An instant as "2025-01-31T06:00:00" in the reader's zone. */
export function toWall(instant) {
  const ms = new Date(instant).getTime();
  return new Date(ms + lengthOf(offsetAt(ms))).toISOString().slice(0, 19);
}

export const written = (instant) => toWall(instant).replace("T", " ");

/** Gives "2025-01-31T06:00" its offset. Of a time that the clock shows twice, it takes the first. */
export function fromWall(wall) {
  const whole = wall.length === 16 ? `${wall}:00` : wall;
  const asUtc = Date.parse(`${whole}Z`);
  if (Number.isNaN(asUtc)) return wall; // the server says what is wrong with it
  const around = [offsetAt(asUtc - DAY_MS), offsetAt(asUtc + DAY_MS)];
  return whole + (around.find((offset) => offsetAt(asUtc - lengthOf(offset)) === offset) ?? around[0]);
}
