"""Waiting for a run, a task or a group of another DAG."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Unpack

from orchestrator.authoring import current, exceptions
from orchestrator.authoring.attributes import INTERNAL, unsupported_attributes
from orchestrator.authoring.config import timezone
from orchestrator.authoring.context.callables import call_with_context, parameters_of
from orchestrator.authoring.context.task_context import date_of_run
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowSkipException
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.authoring.tasks.xcom_arg import XComArg
from orchestrator.core.errors import did_you_mean
from orchestrator.core.records import UNMAPPED
from orchestrator.core.spec.dag import DagSpec, ExternalMarker
from orchestrator.core.states import RunState, TaskState
from orchestrator.operators.dag_links import ExternalDagLink
from orchestrator.operators.empty import EmptyOperator
from orchestrator.operators.sensors.base import BuiltInSensor, BuiltInSensorKeywords
from orchestrator.operators.sensors.waiting import has_users_code
from orchestrator.protocol.questions import DescribeDag, FindRuns, FindTasks

# A file may list it. No task of ours is ever in it.
_OTHER_TASK_STATES = ("restarting",)


class ExternalTaskSensor(BuiltInSensor):
    """Waits until a run, some tasks or a group of another DAG are in one of the given states."""

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )
    operator_extra_links = (ExternalDagLink(),)
    _carried_attributes = (
        *BuiltInSensor._carried_attributes,
        "execution_delta",
        "_sought",
        "external_dates_filter",
    )
    execution_date_fn: Callable[..., Any] | None = None
    external_dates_filter: str | None = None
    _sought: list[datetime] | None = None

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str | None] | None = None,
        skipped_states: Iterable[str | None] | None = None,
        failed_states: Iterable[str | None] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        **kwargs: Unpack[BuiltInSensorKeywords],
    ) -> None:
        if poll_interval is not None:
            kwargs.setdefault("poke_interval", poll_interval)
        super().__init__(**kwargs)
        targets = (external_task_id, external_task_ids or None, external_task_group_id)
        if sum(target is not None for target in targets) > 1:
            raise ValueError(
                "Give only one of external_task_id, external_task_ids and external_task_group_id."
            )
        if execution_delta is not None and execution_date_fn is not None:
            raise ValueError("Give either execution_delta or execution_date_fn, not both.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids
        self.external_task_group_id = external_task_group_id
        self.allowed_states = self._states(allowed_states or ["success"])
        self.skipped_states = self._states(skipped_states or [])
        self.failed_states = self._states(failed_states or [])
        listed = self.allowed_states + self.skipped_states + self.failed_states
        if len(set(listed)) < len(listed):
            raise exceptions.DuplicateStateError(
                "allowed_states, skipped_states and failed_states must not overlap."
            )
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.poll_interval = self.poke_interval

    def poke(self, context: Context) -> bool:
        task_ids = self._task_ids()
        if (
            self._sought is None or not self._frees_slot()
        ):  # a deferrable one asks its function once
            self._sought = self._wanted_dates(context)
            self.external_dates_filter = ",".join(date.isoformat() for date in self._sought)
        if has_users_code(self, ["get_count"]):
            return self._poke_by_counting(self._sought)
        found = {date: self._states_at(date, task_ids) for date in self._sought}
        states = [(name, state) for states in found.values() for name, state in states.items()]
        for name, state in states:
            if state in self.failed_states:
                ending = AirflowSkipException if self.soft_fail else self._failure
                raise ending(f"{name} is {state}, which is among failed_states.")
        for name, state in states:
            if state in self.skipped_states:
                raise AirflowSkipException(f"{name} is {state}, which is among skipped_states.")
        pending = [(name, state) for name, state in states if state not in self.allowed_states]
        if pending:
            self.log.info("%s is %s.", *pending[0])
        return not pending

    def get_count(self, dttm_filter: Sequence[datetime], session: Any, states: Any) -> float:
        """Count the dates for which the states are reached. Some of several tasks count in part."""
        wanted, task_ids = self._states(states), self._task_ids()
        by_date = [self._states_at(timezone.plain_utc(date), task_ids) for date in dttm_filter]
        return sum(
            sum(state in wanted for state in found.values()) / len(found) for found in by_date
        )

    def get_external_task_group_task_ids(self, session: Any, dttm_filter: Any) -> list[Any]:
        return [(task_id, UNMAPPED) for task_id in self._task_ids()]

    def _poke_by_counting(self, dates: list[datetime]) -> bool:
        """Poke through `get_count`, for a subclass that overrides that."""
        if self.failed_states and self.get_count(dates, None, self.failed_states):
            ending = AirflowSkipException if self.soft_fail else self._failure
            raise ending(f"{self.external_dag_id} is in one of failed_states.")
        if self.skipped_states and self.get_count(dates, None, self.skipped_states):
            raise AirflowSkipException(f"{self.external_dag_id} is in one of skipped_states.")
        return self.get_count(dates, None, self.allowed_states) == len(dates)

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        """End the task as a trigger's event says, for a subclass that defers to one of its own."""
        status = event.get("status") if isinstance(event, Mapping) else None
        if status == "skipped" or (status != "success" and self.soft_fail):
            raise AirflowSkipException(f"The wait for {self.external_dag_id} ended with {event}.")
        if status != "success":
            missing = exceptions.ExternalTaskNotFoundError
            kind = exceptions.ExternalDagFailedError if status == "failed" else missing
            raise kind(f"The wait for {self.external_dag_id} ended with {event}.")

    def _event(self) -> Any:
        return {"status": "success"}

    def _calls_user_code(self) -> bool:
        return self.execution_date_fn is not None

    def _frees_slot(self) -> bool:
        return super()._frees_slot() and not has_users_code(self, ["get_count"])

    @property
    def _watches_tasks(self) -> bool:
        return bool(self.external_task_ids or self.external_task_group_id)

    @property
    def _failure(self) -> type[Exception]:
        if self.external_task_group_id:
            return exceptions.ExternalTaskGroupFailedError
        if self.external_task_ids:
            return exceptions.ExternalTaskFailedError
        return exceptions.ExternalDagFailedError

    def _states(self, states: Iterable[str | None]) -> list[str]:
        known = [*TaskState, *_OTHER_TASK_STATES] if self._watches_tasks else [*RunState]
        names = [str(getattr(state, "value", state or TaskState.PENDING)) for state in states]
        for name in names:
            if name not in known:
                kind = "task" if self._watches_tasks else "run"
                raise ValueError(f"{name!r} is not a state of a {kind}: {', '.join(known)}.")
        return names

    def _wanted_dates(self, context: Context) -> list[datetime]:
        dates = self._get_dttm_filter(context)
        if not all(isinstance(date, datetime) for date in dates):
            raise TypeError(f"execution_date_fn must return a datetime or a list, not {dates!r}.")
        return [timezone.plain_utc(date) for date in dates]

    def _get_dttm_filter(self, context: Context) -> list[Any]:
        """The logical dates to wait for. Subclasses override it under this name."""
        date = date_of_run(context)
        if self.execution_date_fn:
            # The date goes by position, and its parameter is often named like a context key.
            first = parameters_of(self.execution_date_fn)[0][:1]
            others = {key: context[key] for key in context if key not in first}
            extra = {} if "context" in first else {"context": context}
            date = call_with_context(self.execution_date_fn, [date], extra, others)
        elif self.execution_delta:
            date -= self.execution_delta
        return date if isinstance(date, list) else [date]

    def _task_ids(self) -> tuple[str, ...]:
        ids = self.external_task_ids or ()
        task_ids = (ids,) if isinstance(ids, str) else tuple(ids)
        group = self.external_task_group_id
        if not (self.check_existence or group):
            return task_ids
        status = current.supervisor().ask(DescribeDag(self.external_dag_id))
        if self.check_existence:
            self._require(status.spec if status else None, task_ids)
        if group:
            # Until the group exists, its own name stands for a task that is missing.
            return (tasks_in(status.spec, group) if status else ()) or (group,)
        return task_ids

    def _require(self, dag: DagSpec | None, task_ids: tuple[str, ...]) -> None:
        if dag is None:
            raise exceptions.ExternalDagNotFoundError(
                f"The DAG {self.external_dag_id!r} does not exist."
            )
        known = {task.task_id for task in dag.tasks}
        missing: type[Exception] = exceptions.ExternalTaskNotFoundError
        if group := self.external_task_group_id:
            missing = exceptions.ExternalTaskGroupNotFoundError
            task_ids, known = (group,), {spec.group_id for spec in dag.groups}
        for name in task_ids:
            if name not in known:
                hint = did_you_mean(name, known)
                raise missing(f"The DAG {dag.dag_id!r} has no {name!r}.{hint}")

    def _states_at(self, date: datetime, task_ids: tuple[str, ...]) -> dict[str, str]:
        """The state of each thing waited for, by a name for people."""
        dag_id, ask = self.external_dag_id, current.supervisor().ask
        of_run = f"run of {dag_id} for {date.isoformat()}"
        runs = ask(FindRuns(dag_ids=(dag_id,), logical_dates=(date,)))
        if not runs:
            return {f"The {of_run}": "missing"}
        run = max(runs, key=lambda run: run.queued_at or run.run_after)
        if not task_ids:
            return {f"The {of_run}": run.state}
        tasks = ask(FindTasks(dag_id, run.run_id, task_ids))
        # A removed index is no longer part of the run. A removed task has no other state to show.
        present = {task.task_id for task in tasks if task.state is not TaskState.REMOVED}
        tasks = [t for t in tasks if t.state is not TaskState.REMOVED or t.task_id not in present]
        states = dict.fromkeys(set(task_ids) - {task.task_id for task in tasks}, "missing")
        for task in tasks:
            states[task.task_id + (f"[{task.map_index}]" if task.map_index >= 0 else "")] = (
                task.state
            )
        return {f"{name} in the {of_run}": state for name, state in states.items()}


@unsupported_attributes(
    "ExternalTaskMarker", {INTERNAL: "external_clear_target get_external_clear_target"}
)
class ExternalTaskMarker(EmptyOperator):
    """Names a task of another DAG, which is cleared whenever this one is."""

    template_fields: Sequence[str] = ("external_dag_id", "external_task_id", "logical_date")
    logical_date: Any = None
    recursion_depth = 10

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: datetime | str | None = None,
        execution_date: datetime | str | None = None,
        recursion_depth: int = 10,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if recursion_depth <= 0:
            raise ValueError("recursion_depth must be at least 1.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        date = logical_date or execution_date
        if not isinstance(date, datetime | str | XComArg | None):
            raise TypeError(f"logical_date must be a datetime or text, not {date!r}.")
        self.logical_date = date.isoformat() if isinstance(date, datetime) else date
        self.recursion_depth = recursion_depth

    @property
    def execution_date(self) -> Any:
        return self.logical_date

    @property
    def _marker(self) -> ExternalMarker:  # type: ignore[override]
        def text(name: str) -> str:
            value = getattr(self, name, f"{{{{ task.{name} }}}}")  # a mapped one is not known yet
            return value.isoformat() if isinstance(value, datetime) else str(value)

        date = text("logical_date") if self.logical_date else None
        depth = int(self.recursion_depth)
        return ExternalMarker(text("external_dag_id"), text("external_task_id"), date, depth)

    @property
    def inherits_from_empty_operator(self) -> bool:  # type: ignore[override]
        """False if it has templates: a worker renders them, so that a clear can read the result."""
        return self._expansion is None and "{" not in repr(self._marker)


def tasks_in(dag: DagSpec, group_id: str) -> tuple[str, ...]:
    inside = {group_id}
    while more := {group.group_id for group in dag.groups if group.parent in inside} - inside:
        inside |= more
    return tuple(task.task_id for task in dag.tasks if task.group in inside)
