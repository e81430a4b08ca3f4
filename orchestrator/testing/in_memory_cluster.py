"""A supervisor that keeps everything in this process's memory."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.records import (
    RETURN_KEY,
    UNMAPPED,
    AssetEvent,
    ConnectionRecord,
    RunInfo,
    TaskInfo,
    XComValue,
)
from orchestrator.core.scheduling.asset_conditions import keys_of
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.states import RunState, RunType, TaskState
from orchestrator.protocol import questions, xcom_codec
from orchestrator.protocol.notices import Notice, Outcome
from orchestrator.protocol.questions import Question

T = TypeVar("T")
Place = tuple[str, int]  # a task's id and map index


@dataclass
class StoredRun:
    info: RunInfo
    tasks: dict[Place, TaskInfo] = field(default_factory=dict)
    xcoms: dict[Place, dict[str, str]] = field(default_factory=dict)


class Memory:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        self.connections: dict[str, ConnectionRecord] = {}
        self.dags: dict[str, DagSpec] = {}
        self.runs: dict[tuple[str, str], StoredRun] = {}
        self.events: list[AssetEvent] = []
        self.running: tuple[StoredRun, Place] | None = None
        self.on_outcome: Any = None

    def tell(self, notice: Notice) -> None:
        if isinstance(notice, Outcome):
            self.on_outcome(notice)

    def ask(self, question: Question[T]) -> T:
        return cast(T, self._answer(question))

    def _answer(self, question: object) -> object:
        match question:
            case questions.GetVariable(key):
                return self.variables.get(key)
            case questions.SetVariable(key, None):
                self.variables.pop(key, None)
            case questions.SetVariable(key, str(value)):
                self.variables[key] = value
            case questions.Redact(text):
                return text
            case questions.GetConnection(conn_id):
                return self.connections.get(conn_id)
            case questions.PushXCom(key, value):
                run, place = self._current()
                run.xcoms.setdefault(place, {})[key] = value
            case questions.PullXComs():
                return self._pull(question)
            case questions.CountItems(task_id):
                return len(self._items(task_id))
            case questions.PullItem(task_id, position):
                return self._items(task_id)[position]
            case questions.FindRuns():
                return self._find_runs(question)
            case questions.FindTasks(dag_id, run_id, task_ids):
                found = self.runs.get((dag_id, run_id))
                tasks = found.tasks.values() if found else ()
                return [task for task in tasks if _passes(task.task_id, task_ids)]
            case questions.DescribeDag(dag_id) if dag_id in self.dags:
                return questions.DagStatus(self.dags[dag_id], paused=False)
            case questions.TriggerRun():
                return self._trigger(question)
            case questions.FindAssetEvents(key):
                return [event for event in self.events if key in keys_of(event.update)]
        return None

    def _current(self) -> tuple[StoredRun, Place]:
        if self.running is None:
            raise BadInput("This works only in a task that dag.test() runs.")
        return self.running

    def _pull(self, asked: questions.PullXComs) -> list[XComValue]:
        if (own := self.runs.get((asked.dag_id, asked.run_id))) is None:
            return []
        infos = [own.info]
        if asked.include_prior_dates:
            earlier = questions.FindRuns(dag_ids=(asked.dag_id,), latest=own.info.logical_date)
            infos = self._find_runs(earlier)
        rows = []
        for info in infos:
            xcoms = self.runs[info.dag_id, info.run_id].xcoms
            rows += [
                XComValue(info.run_id, task_id, index, value)
                for task_id, index in (sorted(xcoms) if asked.task_ids else reversed(xcoms))
                if _passes(task_id, asked.task_ids) and _passes(index, asked.map_indexes)
                for key, value in reversed(xcoms[task_id, index].items())
                if asked.key in (None, key)
            ]
        return rows

    def _items(self, task_id: str) -> list[str]:
        run = self._current()[0]
        if whole := run.xcoms.get((task_id, UNMAPPED)):
            return xcom_codec.split(whole[RETURN_KEY])
        return [
            pushed[RETURN_KEY]
            for place, pushed in sorted(run.xcoms.items())
            if place[0] == task_id and RETURN_KEY in pushed
            if run.tasks[place].state is TaskState.SUCCESS
        ]

    def _find_runs(self, asked: questions.FindRuns) -> list[RunInfo]:
        found = [
            info
            for info in (run.info for run in self.runs.values())
            if _passes(info.dag_id, asked.dag_ids)
            and _passes(info.run_id, asked.run_ids)
            and _passes(info.state, asked.states)
            and _passes(info.run_type, asked.run_types)
            and _passes(info.logical_date, asked.logical_dates)
            and (asked.earliest or info.logical_date) <= info.logical_date
            and info.logical_date <= (asked.latest or info.logical_date)
        ]
        return sorted(found, key=lambda info: info.logical_date, reverse=True)[: asked.limit]

    def _trigger(self, asked: questions.TriggerRun) -> RunInfo:
        """The run is recorded, and nobody starts it."""
        date = asked.logical_date or datetime.now(UTC)
        run_id = asked.run_id or f"manual__{date.isoformat()}"
        if (asked.dag_id, run_id) in self.runs and not asked.reset:
            raise Conflict(f"{asked.dag_id!r} has a run {run_id!r} already.")
        info = RunInfo(
            dag_id=asked.dag_id,
            run_id=run_id,
            run_type=RunType.MANUAL,
            state=RunState.QUEUED,
            logical_date=date,
            interval_start=date,
            interval_end=date,
            run_after=date,
            conf=asked.conf,
        )
        self.runs[info.dag_id, run_id] = StoredRun(info)
        return info


def _passes(value: object, allowed: tuple[object, ...] | None) -> bool:
    return not allowed or value in allowed
