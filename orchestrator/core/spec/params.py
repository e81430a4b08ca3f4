"""Checks a run's conf against a DAG's params, and compares the params of two runs."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any

from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import ParamSpec

_LONGEST_MESSAGE = 300
_LONGEST_SHOWN = 60
_AMOUNT = r"[-+]?\d+(?:[.,]\d+)?"
_DURATION = re.compile(
    r"[-+]?P(?!$)(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?!$)(?:#H)?(?:#M)?(?:#S)?)?".replace("#", _AMOUNT)
)


def check_conf(params: Mapping[str, ParamSpec], conf: Mapping[str, Any]) -> None:
    """Raise BadInput unless the conf gives each param a valid value, or its default does.

    Keys that name no param are let through, as in Airflow.
    """
    for name, param in params.items():
        if name not in conf and not param.has_default:
            raise BadInput(f"The param {name!r} has no default, so the run's conf must give it.")
        if name not in conf and param.is_secret:  # only the task has its default
            continue
        if violation := schema_violation(conf.get(name, param.default), param.schema):
            raise BadInput(f"The param {name!r} is not valid: {violation}")


def schema_violation(value: Any, schema: Mapping[str, Any]) -> str | None:
    """Say why the value breaks the JSON Schema, if it does."""
    if not schema:
        return None
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry, or a `$ref` would make us fetch whatever address it names.
        jsonschema.validate(
            value, dict(schema), format_checker=_format_checker(), registry=Registry()
        )
    except jsonschema.ValidationError as error:
        return error.message[:_LONGEST_MESSAGE]
    except jsonschema.SchemaError as error:
        return f"its schema is wrong: {error.message[:_LONGEST_MESSAGE]}"
    except Unresolvable as error:
        return f"its schema refers to {error.ref!r}, which is not part of it"
    except RecursionError:
        return "its schema refers to itself without end"
    return None


@cache
def _format_checker() -> Any:
    """Make a checker that also knows `date-time` and `duration`.

    jsonschema knows these two only if packages are installed that Airflow brings along.
    """
    import jsonschema

    checker = jsonschema.FormatChecker()
    checker.checks("date-time", raises=ValueError)(_is_date_time)
    checker.checks("duration")(
        lambda text: not isinstance(text, str) or bool(_DURATION.fullmatch(text))
    )
    return checker


def _is_date_time(text: object) -> bool:
    """Whether a text is in ISO 8601, with or without an offset, as Airflow 2 has it."""
    from pendulum.parsing import parse_iso8601

    return not isinstance(text, str) or isinstance(parse_iso8601(text.upper()), datetime)


def with_whole_numbers(value: Any, schema: Any) -> Any:
    """Convert whole floats to ints wherever the schema asks for an integer.

    JSON Schema takes 5.0 for an integer. The code that asked for one gets 5.
    """
    if not (schema and isinstance(schema, Mapping)):
        return value
    if isinstance(value, float) and value.is_integer():
        kinds = schema.get("type", ())
        if "integer" in kinds and "number" not in kinds:
            return int(value)
    elif isinstance(value, list):
        value = [with_whole_numbers(item, schema.get("items")) for item in value]
    elif isinstance(value, dict):
        named, other = schema.get("properties", {}), schema.get("additionalProperties")
        value = {key: with_whole_numbers(value[key], named.get(key, other)) for key in value}
    for part in (part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())):
        value = with_whole_numbers(value, part)
    return value


def defaults_of(params: Mapping[str, ParamSpec]) -> dict[str, Any]:
    """The defaults that hold no secret."""
    return {name: p.default for name, p in params.items() if p.has_default and not p.is_secret}


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Describe each value that two runs' params both have, and that differs."""

    def shown(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)[:_LONGEST_SHOWN]

    names = (name for name in then if name in now and then[name] != now[name])
    return [f"{name} was {shown(then[name])} and is {shown(now[name])}" for name in names]
