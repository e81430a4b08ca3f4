"""Reading and writing Variables. A secrets backend or AIRFLOW_VAR_<KEY> hides the cluster's."""

import json
import os
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.logs import task_log
from orchestrator.core.connections.sensitive_values import variable_secrets
from orchestrator.protocol.questions import GetVariable, ListVariableKeys, SetVariable

_REQUIRED: Any = object()


class AirflowRuntimeError(Exception):
    """What Airflow 3's code catches when a variable is missing."""


class VariableNotFound(KeyError, AirflowRuntimeError):
    """A Variable does not exist. Code for Airflow 2 catches it as a KeyError."""

    def __str__(self) -> str:
        key = self.args[0]
        if failure := secrets_search.why_missing("get_variable", key):
            return f"{failure} It is defined nowhere else."
        how = "--variables FILE" if current.is_replay() else "`orchestrator variables set`"
        return (
            f"The variable {key!r} does not exist. Add it with {how}, "
            f"or set {_environment_name(key)}."
        )


class Variable:
    """A named piece of text that the cluster stores for DAGs to read."""

    def __init__(
        self, key: str, value: Any = None, description: str | None = None, *, val: Any = None
    ) -> None:
        self.key = key
        self.value = self.val = val if value is None else value
        self.description = description

    @classmethod
    def get(
        cls,
        key: str,
        default_var: Any = _REQUIRED,
        deserialize_json: bool = False,
        *,
        default: Any = _REQUIRED,
    ) -> Any:
        text = cls.get_variable_from_secrets(key)
        if text is None:
            fallback = default_var if default is _REQUIRED else default
            if fallback is _REQUIRED:
                raise VariableNotFound(key)
            return fallback
        try:
            return json.loads(text) if deserialize_json and isinstance(text, str) else text
        except json.JSONDecodeError as error:
            message = f"The variable {key!r} is not valid JSON: {error.msg}"
            raise json.JSONDecodeError(message, error.doc, error.pos) from None

    @staticmethod
    def get_variable_from_secrets(key: str) -> Any:
        value = _outside_cluster(key)
        return current.supervisor().ask(GetVariable(key)) if value is None else value

    @staticmethod
    def set(
        key: str, value: Any, description: str | None = None, serialize_json: bool = False
    ) -> None:
        if (name := _environment_name(key)) in os.environ:
            task_log.warning("%s hides the value now stored as %r.", name, key)
        elif _outside_cluster(key) is not None:
            task_log.warning("The secrets backend hides the value now stored as %r.", key)
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        current.supervisor().ask(SetVariable(key, text, description))

    @classmethod
    def setdefault(
        cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False
    ) -> Any:
        if cls.get_variable_from_secrets(key) is not None:
            return cls.get(key, deserialize_json=deserialize_json)
        if default is None:
            raise ValueError(f"The variable {key!r} does not exist, and None cannot be stored.")
        cls.set(key, default, description, deserialize_json)
        return default

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False) -> None:
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @staticmethod
    def delete(key: str) -> None:
        current.supervisor().ask(SetVariable(key, None))

    @staticmethod
    def keys(prefix: str | None = None) -> list[str]:
        """List the keys that the cluster stores. Those of secrets backends cannot be listed."""
        return current.supervisor().ask(ListVariableKeys(prefix or ""))


def _outside_cluster(key: str) -> Any:
    """The value in a secrets backend or the environment. A backend's need not be text."""
    value = secrets_search.search(
        "get_variable", key, lambda: os.environ.get(_environment_name(key))
    )
    if value is not None:
        text = value if isinstance(value, str) else json.dumps(value, default=str, skipkeys=True)
        secrets_search.mask(variable_secrets(key, text))
    return value


def _environment_name(key: str) -> str:
    return f"AIRFLOW_VAR_{key.upper()}"
