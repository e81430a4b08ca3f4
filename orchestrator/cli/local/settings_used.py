"""The Variables, connections and states that user code has lacked or changed in a local engine."""

import shlex
from collections.abc import Iterable
from typing import Any

from orchestrator.cli.output import console
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import Read, WriteState, WriteVariable
from orchestrator.protocol.questions import GetConnection, GetVariable, SetState, SetVariable

_OPTIONS = {
    "connection": ("--connections", "AIRFLOW_CONN_"),
    "Variable": ("--variables", "AIRFLOW_VAR_"),
}


class SettingsUsed:
    """Is shown each request with its answer."""

    def __init__(self) -> None:
        self._missing: dict[tuple[str, str], None] = {}
        self._changes: dict[tuple[str | None, str | None], SetVariable | SetState] = {}

    def note(self, request: Request[Any], answer: Any) -> None:
        match request:
            case Read(GetVariable(key)) if answer.value is None:
                self._missing["Variable", key] = None
            case Read(GetConnection(conn_id)) if answer.value is None:
                self._missing["connection", conn_id] = None
            case WriteVariable(change=SetVariable(key) as change):
                self._keep(None, key, change)
            case WriteState(change=SetState(str(asset), name) as state):
                self._keep(asset, name, state)

    def _keep(self, asset: str | None, key: str | None, change: SetVariable | SetState) -> None:
        self._changes.pop((asset, key), None)
        self._changes[asset, key] = change

    @property
    def changes(self) -> list[SetVariable | SetState]:
        """The last change to each Variable and to each state of an asset, in their order."""
        return list(self._changes.values())

    def say_missing(self, only_in: Iterable[str] | None = None) -> None:
        """Say how to supply what was not found: all, or only what some reasons for failing name."""
        reasons = None if only_in is None else "\n".join(only_in)
        for kind, name in list(self._missing):
            if reasons is None or repr(name) in reasons:
                option, prefix = _OPTIONS[kind]
                console.say(
                    f"The {kind} {name!r} is not defined on this machine, and a cluster's is never "
                    f"used here. Give it with {option} FILE, or set "
                    f"{console.one_line(shlex.quote(prefix + name.upper()))}."
                )
