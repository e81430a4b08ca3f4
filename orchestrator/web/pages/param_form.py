"""The form field that suits each of a DAG's params. `static/param_kinds.js` reads each kind."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrator.core.spec.dag import ParamSpec

_TYPES: dict[type, list[str]] = {
    bool: ["boolean"],
    int: ["number"],
    float: ["number"],
    str: ["string"],
    # Nothing says what it takes. Text stays text, also "007", unless it is a JSON list or object.
    type(None): ["string", "array", "object", "null"],
}
_KINDS_BY_FORMAT = {
    "date": "date",
    "date-time": "moment",
    "time": "time",
    "multiline": "text",
    "password": "password",
}
_EMPTY_VALUES: dict[str, Any] = {"string": "", "text": "", "password": "", "lines": []}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "minLength": "at least {} character{s}",
    "maxLength": "at most {} character{s}",
    "minItems": "at least {} item{s}",
    "maxItems": "at most {} item{s}",
}


class Field(NamedTuple):
    """One input of a form of params."""

    name: str
    kind: str
    value: str | None  # as JSON, if it has one
    types: list[str]
    required: bool
    description: str | None
    schema: Mapping[str, Any]
    options: dict[str, str]  # what to show, by the JSON to send

    @property
    def title(self) -> str:
        return str(self.schema.get("title") or self.name)

    @property
    def section(self) -> str:
        return str(self.schema.get("section") or "")

    @property
    def hint(self) -> str:
        """What it takes, where the input does not show that."""
        by_kind = {"json": "JSON", "lines": "one on each line", "moment": "in your time zone"}
        parts = [by_kind.get(self.kind)]
        if self.schema.get("format") == "duration":
            parts.append("such as PT15M or P1D")
        for keyword, text in _BOUNDS.items():
            if (bound := self.schema.get(keyword)) is not None:
                parts.append(text.format(bound, s="s" * (bound != 1)))
        return ", ".join(filter(None, parts))

    @property
    def for_script(self) -> dict[str, Any]:
        """What the script needs. `empty` is the value of an emptied field, if that has one."""
        facts = {key: getattr(self, key) for key in ("name", "kind", "types", "required")}
        if "null" in self.types:
            return facts | {"empty": None}
        return facts | ({"empty": _EMPTY_VALUES[self.kind]} if self.kind in _EMPTY_VALUES else {})


def fields_for(params: Mapping[str, ParamSpec]) -> list[Field]:
    return [_field(name, param) for name, param in params.items() if not param.is_secret]


def _field(name: str, param: ParamSpec) -> Field:
    schema, default = param.schema, param.default
    types, choices = _types(param), _listed(schema, "enum")
    kind = _kind(schema, types, default)
    if kind == "boolean" and "null" in types:
        kind, choices = "choice", [True, False]
    elif kind == "choices":
        choices = _items_offered(schema)
    elif kind != "choice":
        choices = _listed(schema, "examples")
    options = {_json(each): _label(schema, each) for each in choices if each is not None}
    is_nullable = "null" in types
    has_value = param.has_default and (default is not None or is_nullable)
    value = _json(default) if has_value else _json(schema["const"]) if "const" in schema else None
    if value is None:
        value = {"boolean": "false", "choices": "[]"}.get(kind)
    # Emptied, it would be left out, and the run would get the default that the person took away.
    can_be_empty = is_nullable or (has_value and kind in _EMPTY_VALUES)
    required = not (can_be_empty or kind in ("boolean", "choices"))
    return Field(name, kind, value, types, required, param.description, schema, options)


def _types(param: ParamSpec) -> list[str]:
    """The types that its schema allows, or else those that its default suggests."""
    either = (*_listed(param.schema, "anyOf"), *_listed(param.schema, "oneOf"))
    found: list[Any] = []
    for part in (param.schema, *(each for each in either if isinstance(each, dict))):
        found += _listed(part, "type") or [part.get("type")]
    if named := list(dict.fromkeys(name for name in found if isinstance(name, str))):
        return named
    if choices := _listed(param.schema, "enum"):
        return ["null"] if None in choices else []
    guessed = _TYPES.get(type(param.default), [])
    return [name for name in guessed if param.has_default or name != "null"]


def _kind(schema: Mapping[str, Any], types: list[str], default: Any) -> str:
    named = [name for name in types if name != "null"]
    if named == ["array"]:
        if _items_offered(schema):
            return "choices"
        items = schema.get("items", {})
        is_text = isinstance(items, dict) and items.get("type", "string") == "string"
        given = default if isinstance(default, list) else []
        fits = all(isinstance(each, str) and each.strip() and "\n" not in each for each in given)
        return "lines" if is_text and fits else "json"
    if _listed(schema, "enum"):
        return "choice"
    match named:
        case ["boolean" | "integer" | "number" as kind]:
            return kind
        case ["integer", "number"] | ["number", "integer"]:
            return "number"
        case ["string"]:
            plain = "text" if "\n" in str(default) else "string"
            return _KINDS_BY_FORMAT.get(str(schema.get("format")), plain)
    return "mixed" if "string" in named else "json"


def _items_offered(schema: Mapping[str, Any]) -> list[Any]:
    """What a list can be made of. An example may also be a whole list, as JSON Schema has it."""
    items = schema.get("items")
    of_items = _listed(items, "enum") if isinstance(items, dict) else []
    offered = of_items or _listed(schema, "examples") or _listed(schema, "enum")
    return [] if any(isinstance(each, list) for each in offered) else offered


def _listed(schema: Mapping[str, Any], keyword: str) -> list[Any]:
    return found if isinstance(found := schema.get(keyword), list) else []


def _label(schema: Mapping[str, Any], option: Any) -> str:
    """The keys of `values_display` have become text on their way through JSON."""
    key, labels = option if isinstance(option, str) else _json(option), schema.get("values_display")
    return str(labels.get(key, key) if isinstance(labels, dict) else key)


def filled_in(param: ParamSpec, text: str | None) -> ParamSpec:
    """The param with the value that a link gives it, if it gives one."""
    if text is None:
        return param
    is_text = isinstance(param.default, str) or "string" in _types(param)
    return replace(param, has_default=True, default=text if is_text else value_of(text))


def value_of(text: str) -> Any:
    """Read a value of a link, which has it as JSON or as Python prints it."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return json.loads(json.dumps(read(text), allow_nan=False))
    return text


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
