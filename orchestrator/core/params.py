"""Checking a run's conf against a DAG's params."""

from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import BadInput
from orchestrator.core.spec import ParamSpec

_LONGEST_MESSAGE = 300


def check_conf(params: Mapping[str, ParamSpec], conf: Mapping[str, Any]) -> None:
    """Keys that name no param are let through, as in Airflow."""
    for name, param in params.items():
        if name not in conf and not param.has_default:
            raise BadInput(f"The param {name!r} has no default, so the run's conf must give it.")
        if fault := find_fault(conf.get(name, param.default), param.schema):
            raise BadInput(f"The param {name!r} is not valid: {fault}")


def find_fault(value: Any, schema: Mapping[str, Any]) -> str | None:
    """Why the value breaks the JSON Schema, if it does."""
    if not schema:
        return None
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry, or a `$ref` would make us fetch whatever address it names.
        jsonschema.validate(
            value, dict(schema), format_checker=jsonschema.FormatChecker(), registry=Registry()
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
