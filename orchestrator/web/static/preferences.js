// What a reader prefers. It is kept in cookies, as the server draws the pages.

import { root } from "./server.js";

const A_YEAR = 365 * 24 * 3600;

export function remember(name, value) {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=${root || "/"}; max-age=${A_YEAR}; samesite=lax`;
}

/** The value as the server gets it, or an empty text. */
export const recalled = (name) => document.cookie.split("; ").findLast((pair) => pair.startsWith(`${name}=`))?.slice(name.length + 1) ?? "";
