// JSON that people type.

/** JavaScript would round a long integer, and turn 1.0 into 1. Such numbers are kept as they are written. */
export function parseJson(text) {
  const keepDigits = (_, value, context) =>
    typeof value === "number" && JSON.rawJSON && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
  return JSON.parse(text, keepDigits);
}

/** The name that JSON Schema has for a value's type. An integer counts as a number. */
export function typeOf(value) {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : JSON.isRawJSON?.(value) ? "number" : typeof value;
}
