"""The form field that suits each of a DAG's params."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from orchestrator.core.spec.dag import ParamSpec

Kind = Literal["choice", "boolean", "integer", "number", "string", "text", "json"]

_KINDS_BY_TYPE: dict[type, str] = {bool: "boolean", int: "number", float: "number", str: "string"}


class Field(NamedTuple):
    """One input of the form that triggers a run."""

    name: str
    kind: Kind
    value: str
    required: bool
    nullable: bool
    description: str | None
    schema: Mapping[str, Any]
    options: dict[str, str]  # what to show, by the JSON to send


def fields_for(params: Mapping[str, ParamSpec]) -> list[Field]:
    return [_field(name, param) for name, param in params.items() if not param.is_secret]


def _field(name: str, param: ParamSpec) -> Field:
    schema, default = param.schema, param.default
    types = schema.get("type") or _KINDS_BY_TYPE.get(type(default), "json")
    types = types if isinstance(types, list) else [types]
    kind = _kind(schema, types, default)
    as_it_is = kind in ("string", "text") and isinstance(default, str)
    value = default if as_it_is else "" if default is None else _json(default)
    options = {_json(option): str(option) for option in schema["enum"]} if kind == "choice" else {}
    nullable = "null" in types
    lacks_value = default is None and (bool(schema) or not param.has_default)
    # Emptied, it would be left out, and the run would get the default that the person took away.
    cannot_be_empty = default is not None and kind not in ("string", "text", "boolean")
    required = not nullable and (lacks_value or cannot_be_empty)
    description = param.description or schema.get("description_md")
    return Field(name, kind, value, required, nullable, description, schema, options)


def _kind(schema: Mapping[str, Any], types: list[Any], default: Any) -> Kind:
    if isinstance(schema.get("enum"), list):
        return "choice"
    match [name for name in types if name != "null"]:
        case ["boolean"] if "null" not in types:
            return "boolean"
        case ["integer"]:
            return "integer"
        case ["number"]:
            return "number"
        case ["string"]:
            return (
                "text" if schema.get("format") == "multiline" or "\n" in str(default) else "string"
            )
    return "json"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
