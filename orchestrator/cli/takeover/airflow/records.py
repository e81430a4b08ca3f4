"""The parts of Airflow's answers that we read. Where 2 and 3 spell one otherwise, both are here."""

from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct, field

from orchestrator.core.records import UNMAPPED
from orchestrator.core.spec.schedule import Interval, PlannedRun
from orchestrator.core.states import FINAL_STATES, RunState, RunType, TaskState, TriggeredBy
from orchestrator.protocol.takeover import PastRun, PastTask

_RUN_TYPES = {
    **{kind.value: kind for kind in RunType},
    "dataset_triggered": RunType.ASSET_TRIGGERED,
}


class _Answer(Struct, frozen=True, kw_only=True):
    """The base of these records. What else an answer holds is left out."""


def _interval(start: datetime | None, end: datetime | None) -> Interval | None:
    return Interval(start, end) if start and end else None


class Span(_Answer, frozen=True):
    """A timedelta."""

    days: int = 0
    seconds: int = 0
    microseconds: int = 0

    @property
    def total(self) -> timedelta:
        return timedelta(self.days, self.seconds, self.microseconds)


class Dag(_Answer, frozen=True):
    """A DAG. A list leaves out the last four."""

    dag_id: str
    is_paused: bool | None
    is_active: bool | None = True
    is_stale: bool = False
    has_import_errors: bool | None = False
    fileloc: str | None = None
    file_token: str = ""
    last_parsed_time: datetime | None = None
    max_active_runs: int | None = None
    max_active_tasks: int | None = None
    max_consecutive_failed_dag_runs: int | None = None
    schedule_interval: dict[str, Any] | None = None
    timetable_summary: str | None = None
    is_backfillable: bool = True
    next_dagrun: datetime | None = None
    next_dagrun_logical_date: datetime | None = None
    next_dagrun_create_after: datetime | None = None
    next_dagrun_run_after: datetime | None = None
    next_dagrun_data_interval_start: datetime | None = None
    next_dagrun_data_interval_end: datetime | None = None
    catchup: bool | None = None
    dag_run_timeout: Span | timedelta | None = None
    dataset_expression: dict[str, Any] | str | None = None
    asset_expression: dict[str, Any] | None = None

    @property
    def exists(self) -> bool:
        """Whether a file still defines it."""
        return self.is_active is not False and not self.is_stale

    @property
    def next_run(self) -> PlannedRun | None:
        if (date := self.next_dagrun or self.next_dagrun_logical_date) is None:
            return None
        span = _interval(self.next_dagrun_data_interval_start, self.next_dagrun_data_interval_end)
        span = span or Interval(date, date)
        due = self.next_dagrun_create_after or self.next_dagrun_run_after
        return PlannedRun(date, span, due or span.end)

    @property
    def schedule(self) -> str | None:
        """Its schedule as Airflow 3 sums it up, but for presets such as `@daily`."""
        match self.schedule_interval:
            case {"__type": "TimeDelta", "days": int(days), "seconds": int(seconds)}:
                return str(timedelta(days, seconds))
            case {"value": str(text)}:
                return text
            case {"__type": str(kind)}:
                return kind
        return self.timetable_summary


class Task(_Answer, frozen=True):
    """A task of a DAG."""

    task_id: str
    downstream_task_ids: list[str] | None = None
    operator_name: str | None = None
    class_ref: dict[str, str | None] | None = None
    trigger_rule: str | None = None
    retries: float | None = None
    retry_delay: Span | None = None
    execution_timeout: Span | None = None
    end_date: datetime | None = None
    depends_on_past: bool | None = None
    wait_for_downstream: bool | None = None
    pool: str | None = None
    pool_slots: float | None = None
    queue: str | None = None
    template_fields: list[str] | None = None


class Run(_Answer, frozen=True):
    """A run of a DAG."""

    run_id: str = field(name="dag_run_id")
    run_type: str
    state: str
    logical_date: datetime | None = None
    execution_date: datetime | None = None
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None
    run_after: datetime | None = None
    queued_at: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    conf: Any = None
    note: str | None = None
    triggered_by: str | None = None
    triggering_user_name: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in (RunState.SUCCESS, RunState.FAILED)

    @property
    def date(self) -> datetime | None:
        return self.logical_date or self.execution_date

    @property
    def interval(self) -> Interval | None:
        known = _interval(self.data_interval_start, self.data_interval_end)
        return known or _interval(self.date, self.date)

    @property
    def is_automated(self) -> bool:
        return self.run_type in (RunType.SCHEDULED, RunType.BACKFILL) and self.date is not None

    def as_past(self) -> PastRun:
        span = self.interval
        due = self.run_after or (span.end if span and self.is_automated else self.date)
        assert due, "Airflow 2 dates every run, and Airflow 3 says when it is due"
        return PastRun(
            run_id=self.run_id,
            run_type=_RUN_TYPES.get(self.run_type, RunType.MANUAL),
            state=RunState(self.state),
            logical_date=self.date,
            interval=span,
            run_after=due,
            queued_at=self.queued_at or self.start_date or self.end_date or due,
            started_at=self.start_date,
            ended_at=self.end_date or self.start_date or due,
            conf=self.conf if isinstance(self.conf, dict) else {},
            note=self.note,
            triggered_by=next((by for by in TriggeredBy if by == self.triggered_by), None),
            triggering_user=self.triggering_user_name,
        )


class TaskInstance(_Answer, frozen=True):
    """A task instance of a run."""

    task_id: str
    run_id: str = field(name="dag_run_id")
    map_index: int = UNMAPPED
    state: str | None = None
    try_number: int = 0
    max_tries: int | None = None
    hostname: str | None = None
    queued_when: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    note: str | None = None
    rendered_map_index: str | None = None
    rendered_fields: dict[str, Any] | None = None

    def as_past(self) -> PastTask:
        is_final = self.state in FINAL_STATES
        label = self.rendered_map_index
        return PastTask(
            task_id=self.task_id,
            map_index=self.map_index,
            state=TaskState(self.state) if self.state and is_final else TaskState.PENDING,
            reason=None
            if is_final
            else f"its run ended in Airflow while it was {self.state or 'pending'}",
            tries=max(0, self.try_number) if self.start_date else 0,
            max_tries=max(0, self.max_tries or 0),
            worker=self.hostname or None,
            queued_at=self.queued_when,
            started_at=self.start_date,
            ended_at=(self.end_date or self.start_date) if is_final else None,
            map_label=None if label == str(self.map_index) else label,
            note=self.note,
            rendered={
                name: str(value) for name, value in (self.rendered_fields or {}).items() if value
            },
        )


class XComKey(_Answer, frozen=True):
    """An XCom without its value."""

    task_id: str
    key: str
    timestamp: datetime
    map_index: int = UNMAPPED


class OfDag(_Answer, frozen=True):
    """Anything that belongs to a DAG."""

    dag_id: str


class Asset(_Answer, frozen=True):
    """An asset, or in Airflow 2 a dataset."""

    id: int
    uri: str
    name: str | None = None
    producing_tasks: list[OfDag] = []
    consuming_dags: list[OfDag] = []
    scheduled_dags: list[OfDag] = []

    @property
    def producers(self) -> set[str]:
        return {each.dag_id for each in self.producing_tasks}

    @property
    def consumers(self) -> set[str]:
        return {each.dag_id for each in (*self.consuming_dags, *self.scheduled_dags)}


class AssetEvent(_Answer, frozen=True):
    """An update of an asset."""

    timestamp: datetime
    uri: str | None = None
    dataset_uri: str | None = None
    name: str | None = None
    extra: dict[str, Any] | None = None
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: int | None = None
    created_dagruns: list[OfDag] = []

    @property
    def asset_uri(self) -> str:
        return self.uri or self.dataset_uri or self.name or "unknown"


class QueuedEvent(_Answer, frozen=True):
    """That an asset has been updated, and a DAG has yet to get a run for it."""

    uri: str | None = None
    asset_id: int | None = None
