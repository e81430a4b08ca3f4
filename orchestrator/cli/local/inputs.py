"""The XComs that a task reads when it runs by itself: from an earlier run, and from `--xcom`."""

import shlex
from typing import Any, Protocol

from msgspec.structs import replace

from orchestrator.cli.local.engine import Answerer
from orchestrator.cli.local.given_xcoms import GivenXComs, Place
from orchestrator.cli.local.last_run import LastRun, params_of
from orchestrator.cli.output import console
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.records import RETURN_KEY, UNMAPPED, RunInfo, XComValue
from orchestrator.core.runs.instance import xcom_name
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.params import differences
from orchestrator.core.states import TaskState
from orchestrator.core.wording import listed, shortened
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import MappedInput, Read, ReadAnswer, ReadMappedInput
from orchestrator.protocol.questions import PullXComs
from orchestrator.protocol.replay import FoundXCom

_LONGEST_SHAPE = 300
_AS_EXPECTED = {TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED}


class EarlierRun(Protocol):
    """Where the values come from."""

    title: str | None  # None if there is no such run

    def xcoms(self, wanted: PullXComs) -> list[FoundXCom]:
        """Find XComs, but not those of the task instance itself."""

    def states(self, task_id: str) -> set[TaskState]:
        """The states of a task's instances."""


class LastLocalRun:
    """The `EarlierRun` of `tasks test`."""

    def __init__(
        self, last: LastRun | None, spec: DagSpec, run: RunInfo, task_id: str, map_index: int
    ) -> None:
        self._last, self._run, self._own = last, run, (task_id, map_index)
        self._params = params_of(spec, run)
        self.title = last.title if last else None
        self._remarks = console.Remarks()

    def xcoms(self, wanted: PullXComs) -> list[FoundXCom]:
        if not self._last or (wanted.dag_id, wanted.run_id) != (self._run.dag_id, self._run.run_id):
            return []
        found = self._last.xcoms(wanted, self._run.run_id)
        if found := [each for each in found if (each.task_id, each.map_index) != self._own]:
            self._remarks.say(f"Upstream values come from {self.title}.{self._unlike(self._last)}")
        return found

    def _unlike(self, last: LastRun) -> str:
        then, now = last.info.logical_date, self._run.logical_date
        unlike = differences(last.params, self._params)
        if then and now and then.date() != now.date():
            unlike.insert(0, f"the date was {then:%Y-%m-%d} and is {now:%Y-%m-%d}")
        return f" Since then, {'; '.join(unlike)}." if unlike else ""

    def states(self, task_id: str) -> set[TaskState]:
        return {t.state for t in self._last.tasks if t.task_id == task_id} if self._last else set()


class TaskInputs:
    """Answers the requests for XComs, as the `detour` of a local engine."""

    def __init__(self, run: RunInfo, task_id: str, earlier: EarlierRun, given: GivenXComs) -> None:
        self._run, self._task_id, self._earlier, self._given = run, task_id, earlier, given
        self._withheld: dict[str, str] = {}  # by name: what people are shown of each
        self._remarks = console.Remarks()
        for name, place in given.with_mask():
            wanted = PullXComs(place.dag_id, run.run_id, None, (place.task_id,))
            if any(found.masked for found in earlier.xcoms(wanted)):
                raise BadInput(f"--xcom {name} still has {MASK}. Put the secret in its place.")

    def answer(self, request: Request[Any], own: Answerer) -> Any:
        match request:
            case Read(PullXComs() as wanted):
                found = self._pull(wanted)
                values = [XComValue(f.run_id, f.task_id, f.map_index, f.value) for f in found]
                if pushed := own(request).value:  # by the task itself, and so the newest
                    values = self._in_order(wanted, [*pushed, *values])
                return ReadAnswer(values, frozenset(s for each in found for s in each.secrets))
            case ReadMappedInput(task_id=task_id):
                return self._mapped_input(task_id)
        return own(request)

    def _mapped_input(self, task_id: str) -> MappedInput:
        wanted = PullXComs(self._run.dag_id, self._run.run_id, RETURN_KEY, (task_id,))
        if not (found := [each for each in self._pull(wanted) if each.has_succeeded]):
            raise NotFound(f"It is mapped over the result of {task_id!r}, and there is none.")
        secrets = {secret for each in found for secret in each.secrets}
        if found[0].map_index != UNMAPPED:
            return MappedInput([each.value for each in found], secrets)
        if found[0].masked and not found[0].value.startswith("["):
            raise BadInput(xcom_codec.why_withheld(task_id))
        return MappedInput(xcom_codec.split(found[0].value), secrets)

    def _pull(self, wanted: PullXComs) -> list[FoundXCom]:
        is_own_run = (wanted.dag_id, wanted.run_id) == (self._run.dag_id, self._run.run_id)
        found = self._given_for(wanted) if is_own_run else []
        for each in self._earlier.xcoms(wanted):
            place = Place(wanted.dag_id, each.task_id, each.map_index, each.key)
            if not (is_own_run and each.run_id == wanted.run_id and self._given.covers(place)):
                found.append(self._checked(place, each))
        if is_own_run:
            for task_id in set(wanted.task_ids or ()) - {each.task_id for each in found}:
                self._say_why_empty(task_id)
        return self._in_order(wanted, found)

    def _given_for(self, wanted: PullXComs) -> list[FoundXCom]:
        return [
            FoundXCom(wanted.run_id, *place[1:], value)
            for place in dict.fromkeys(self._given.places(wanted.key))
            if place.dag_id == wanted.dag_id
            if wanted.task_ids is None or place.task_id in wanted.task_ids
            if wanted.map_indexes is None or place.map_index in wanted.map_indexes
            if (value := self._given.take(place))
        ]

    def _checked(self, place: Place, found: FoundXCom) -> FoundXCom:
        """Replace a value that is withheld, if one was given."""
        other = None if place.dag_id == self._run.dag_id else place.dag_id
        name = xcom_name(other, *place[1:])
        if found.masked and (value := self._given.take(place)):
            return replace(found, value=value, masked=None)
        if found.masked:
            self._withheld[name] = found.masked
        return found

    def _in_order(self, wanted: PullXComs, found: list[Any]) -> list[Any]:
        """Those of the run that was asked for come first, and by task unless any will do."""
        if wanted.task_ids is None:
            return found
        own = [each for each in found if each.run_id == wanted.run_id]
        own.sort(key=lambda each: (each.task_id, each.map_index))
        return own + [each for each in found if each.run_id != wanted.run_id]

    def _say_why_empty(self, task_id: str) -> None:
        if task_id == self._task_id:
            return
        states, title = self._earlier.states(task_id), self._earlier.title
        if title is None:
            why = "the DAG has had no local run. Run it first, or give one"
        elif not states:
            why = f"it was not part of {title}. Give one"
        elif unusual := sorted(states - _AS_EXPECTED):
            why = f"it is {listed(unusual)} in {title}. Give one"
        else:
            return
        self._remarks.say(f"There is no value of {task_id}, as {why} with {_option_for(task_id)}.")

    def refuse_if_withheld(self, reason: str) -> None:
        """Raise if the task has stopped at an input that held a secret, and say how to give it."""
        for name, masked in self._withheld.items():
            if xcom_codec.why_withheld(name) in reason:
                raise BadInput(
                    f"{xcom_codec.why_withheld(name)} Give it with {_option_for(name)}. "
                    f"With {MASK} for the secret, it was: {shortened(masked, _LONGEST_SHAPE)}"
                )

    def say_unread(self) -> None:
        if self._given.unread:
            console.say(f"The task did not read --xcom {listed(list(self._given.unread))}.")


def _option_for(name: str) -> str:
    return f"--xcom {shlex.quote(f'{name}=JSON')}"
