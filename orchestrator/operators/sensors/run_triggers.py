"""Triggers that wait for the runs or the tasks of a DAG. They are stored under Airflow's paths."""

import asyncio
import time
from collections.abc import AsyncGenerator, Collection, Sequence
from datetime import datetime
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.extensions.triggers import BaseTrigger, TriggerEvent
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import TaskState
from orchestrator.operators.sensors.external_task import tasks_in
from orchestrator.protocol.questions import DescribeDag, FindRuns, FindTasks

_MODULE = "airflow.providers.standard.triggers.external_task"
_OLD_MODULE = "airflow.triggers.external_task"
_TASK_STATE_SECONDS = 60


class WorkflowTrigger(BaseTrigger):
    """Fires when the runs, some of their tasks or a group are in one of the given states."""

    def __init__(
        self,
        external_dag_id: str,
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        logical_dates: list[datetime] | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        failed_states: Collection[str] | None = None,
        skipped_states: Collection[str] | None = None,
        allowed_states: Collection[str] | None = None,
        poke_interval: float = 2.0,
        soft_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id = external_dag_id
        self.run_ids = run_ids
        self.execution_dates = execution_dates
        self.logical_dates = logical_dates
        self.external_task_ids = external_task_ids
        self.external_task_group_id = external_task_group_id
        self.failed_states = failed_states
        self.skipped_states = skipped_states
        self.allowed_states = allowed_states
        self.poke_interval = poke_interval
        self.soft_fail = soft_fail

    def serialize(self) -> tuple[str, dict[str, Any]]:
        is_old = current.dialect() is Dialect.AIRFLOW_2
        names = (
            *("external_dag_id", "external_task_ids", "external_task_group_id"),
            *("failed_states", "skipped_states", "allowed_states", "poke_interval", "soft_fail"),
        )
        arguments = {name: getattr(self, name) for name in names}
        arguments["execution_dates" if is_old else "logical_dates"] = self._dates
        if self.run_ids or not is_old:
            arguments["run_ids"] = self.run_ids
        return f"{_MODULE}.WorkflowTrigger", arguments

    @property
    def _dates(self) -> list[datetime] | None:
        return self.logical_dates or self.execution_dates

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        while (status := await asyncio.to_thread(self._status)) is None:
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent({"status": status})

    def _status(self) -> str | None:
        runs = _find_runs(self.external_dag_id, self.run_ids, self._dates)
        by_run = [self._states_in(run) for run in runs]

        def count(wanted: Collection[str] | None) -> int:
            return sum(all(state in (wanted or ()) for state in states) for states in by_run)

        if count(self.failed_states):
            return "failed"
        if count(self.skipped_states):
            return "skipped"
        reached = count(self.allowed_states) if self.allowed_states else len(runs)
        return "success" if reached >= len(self.run_ids or self._dates or ()) else None

    def _states_in(self, run: RunInfo) -> list[str | None]:
        ask, task_ids = current.supervisor().ask, tuple(self.external_task_ids or ())
        if group := self.external_task_group_id:
            dag = ask(DescribeDag(run.dag_id))
            task_ids = (tasks_in(dag.spec, group) if dag else ()) or (group,)
        if not task_ids:
            return [run.state]
        tasks = ask(FindTasks(run.dag_id, run.run_id, task_ids))
        missing = set(task_ids) - {task.task_id for task in tasks}
        states = [None if task.state is TaskState.PENDING else task.state for task in tasks]
        return [*states, *["missing"] * len(missing)]


class DagStateTrigger(BaseTrigger):
    """Fires when each of some runs is in one of the given states."""

    def __init__(
        self,
        dag_id: str,
        states: list[str],
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        poll_interval: float = 5.0,
    ) -> None:
        super().__init__()
        self.dag_id = dag_id
        self.states = states
        self.run_ids = run_ids
        self.execution_dates = execution_dates
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("dag_id", "states", "poll_interval", "run_ids", "execution_dates")
        arguments = {name: getattr(self, name) for name in names}
        if current.dialect() is Dialect.AIRFLOW_2 and self.run_ids is None:
            del arguments["run_ids"]
            return f"{_OLD_MODULE}.DagStateTrigger", arguments
        return f"{_MODULE}.DagStateTrigger", arguments

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        while True:
            runs = await asyncio.to_thread(
                _find_runs, self.dag_id, self.run_ids, self.execution_dates
            )
            reached = {run.run_id: run.state.value for run in runs if run.state in self.states}
            if len(reached) >= len(self.run_ids or self.execution_dates or ()):
                break
            await asyncio.sleep(self.poll_interval)
        class_path, arguments = self.serialize()
        yield TriggerEvent((class_path, arguments | reached if self.run_ids else arguments))


class TaskStateTrigger(BaseTrigger):
    """Airflow 2's older way to wait for one task. As there, it gives up after a minute."""

    def __init__(
        self,
        dag_id: str,
        execution_dates: list[datetime],
        trigger_start_time: datetime,
        states: list[str] | None = None,
        task_id: str | None = None,
        poll_interval: float = 2.0,
    ) -> None:
        super().__init__()
        self.dag_id = dag_id
        self.execution_dates = execution_dates
        self.trigger_start_time = trigger_start_time
        self.states = states or [TaskState.SUCCESS.value]
        self.task_id = task_id
        self.poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("dag_id", "execution_dates", "trigger_start_time", "states", "poll_interval")
        arguments = {name: getattr(self, name) for name in (*names, "task_id")}
        return f"{_OLD_MODULE}.TaskStateTrigger", arguments

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        wanted = WorkflowTrigger(
            self.dag_id,
            logical_dates=self.execution_dates,
            external_task_ids=[self.task_id or ""],
            allowed_states=self.states,
        )
        while time.time() < self.trigger_start_time.timestamp() + _TASK_STATE_SECONDS:
            if status := await asyncio.to_thread(wanted._status):
                yield TriggerEvent({"status": status})
                return
            await asyncio.sleep(self.poll_interval)
        yield TriggerEvent({"status": "timeout"})


def _find_runs(
    dag_id: str, run_ids: Sequence[str] | None, dates: Sequence[datetime] | None
) -> list[RunInfo]:
    logical_dates = tuple(map(plain_utc, dates or ()))
    wanted = FindRuns(dag_ids=(dag_id,), run_ids=tuple(run_ids or ()), logical_dates=logical_dates)
    return current.supervisor().ask(wanted)
