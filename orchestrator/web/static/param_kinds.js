// For each kind of field: how it shows a param's value, and which value its content stands for.
// `show` may put in anything. The caller finds out with `read` whether the field could hold it.

import { parseJson, typeOf } from "./json.js";
import { fromWall, toWall } from "./moments.js";

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

const text = { show: asText, read: (content) => content };
const json = { show: (value) => JSON.stringify(value), read: parseJson };
const number = {
  show: json.show,
  read: (content) => (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(content) ? parseJson(content) : Number(content)), // such as .5 or 007
};

export const KINDS = {
  string: text,
  text,
  password: text,
  date: text,
  integer: number,
  number,
  choice: json,
  json: { show: (value) => JSON.stringify(value, null, JSON.stringify(value).length > 60 ? 2 : 0), read: parseJson },
  time: { show: asText, read: (content) => (content.length === 5 ? `${content}:00` : content) },
  moment: {
    show: (value) => (typeof value === "string" && !Number.isNaN(Date.parse(value)) ? wallOf(value) : ""),
    read: fromWall,
  },
  lines: {
    show: (value) => (Array.isArray(value) ? value.join("\n") : ""),
    read: (content) => content.split("\n").filter((line) => line.trim()),
  },
  // Text, unless it is JSON of one of the param's other types.
  mixed: {
    show: asText,
    read(content, types) {
      try {
        const value = parseJson(content);
        const isWhole = types.includes("integer") && /^\s*-?\d+\s*$/.test(content);
        return isWhole || (types.includes(typeOf(value)) && typeof value !== "string") ? value : content;
      } catch {
        return content;
      }
    },
  },
};

const wallOf = (time) => (/(z|[+-]\d\d:?\d\d)$/i.test(time) ? toWall(time) : time.slice(0, 19));
