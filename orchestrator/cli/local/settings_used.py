"""The Variables, connections and states that user code has lacked or changed in a local engine."""

import shlex
from collections.abc import Iterable
from typing import Any

from orchestrator.cli.output import console
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import Read, WriteState, WriteVariable
from orchestrator.protocol.questions import GetConnection, GetVariable, SetState, SetVariable

_OPTIONS = {
    "connection": ("--connections", "AIRFLOW_CONN_"),
    "Variable": ("--variables", "AIRFLOW_VAR_"),
}
_Place = tuple[int, str | None, str | None]  # who has changed which asset's, or none's, key


class SettingsUsed:
    """Is shown each request with its answer."""

    def __init__(self) -> None:
        self._missing: dict[tuple[str, str], None] = {}
        self._changes: dict[_Place, SetVariable | SetState] = {}

    def note(self, request: Request[Any], answer: Any) -> None:
        match request:
            case Read(GetVariable(key)) if answer.value is None:
                self._missing["Variable", key] = None
            case Read(GetConnection(conn_id)) if answer.value is None:
                self._missing["connection", conn_id] = None
            case WriteVariable(AttemptHold() as hold, variable):
                self._keep((hold.instance_id, None, variable.key), variable)
            case WriteState(AttemptHold() as hold, SetState(str(asset), name) as state):
                self._keep((hold.instance_id, asset, name), state)

    def _keep(self, place: _Place, change: SetVariable | SetState) -> None:
        self._changes.pop(place, None)
        self._changes[place] = change

    @property
    def changes(self) -> list[tuple[int, SetVariable | SetState]]:
        """The changes to Variables and the states of assets in order, with their instances' ids."""
        return [(place[0], change) for place, change in self._changes.items()]

    def say_missing(self, reasons: Iterable[str]) -> None:
        """Say how to supply what was not found, if one of these reasons for failing names it."""
        text = "\n".join(reasons)
        self._say(each for each in list(self._missing) if repr(each[1]) in text)

    def say_all_missing(self, reason: str) -> None:
        """Say so of all that was not found, unless the task's reason for failing does."""
        self._say(each for each in list(self._missing) if _variable_for(*each) not in reason)

    def _say(self, missing: Iterable[tuple[str, str]]) -> None:
        for kind, name in missing:
            variable = console.one_line(shlex.quote(_variable_for(kind, name)))
            console.say(
                f"The {kind} {name!r} is not defined on this machine, and a cluster's is never "
                f"used here. Give it with {_OPTIONS[kind][0]} FILE, or set {variable}."
            )


def _variable_for(kind: str, name: str) -> str:
    return _OPTIONS[kind][1] + name.upper()
