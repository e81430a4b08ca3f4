"""Plain records of runs, tasks, XComs, connections and asset events, for every layer."""

from datetime import datetime

from msgspec import Struct

from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import RunState, RunType, TaskState, TriggeredBy

RETURN_KEY = "return_value"
UNMAPPED = -1


class RunInfo(Struct, frozen=True, kw_only=True):
    """One run of a DAG: its ids, dates, state and conf."""

    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    logical_date: datetime | None
    interval_start: datetime | None  # the two ends are missing together, if at all
    interval_end: datetime | None
    run_after: datetime
    conf: str = "{}"
    queued_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    clear_number: int = 0
    triggered_by: TriggeredBy | None = None
    triggering_user: str | None = None
    note: str | None = None

    @property
    def interval(self) -> Interval | None:
        start, end = self.interval_start, self.interval_end
        return Interval(start, end) if start and end else None

    @property
    def order_date(self) -> datetime:
        """What puts runs in order: the logical date, or else `run_after`."""
        return self.logical_date or self.run_after


class TaskInfo(Struct, frozen=True, kw_only=True):
    """One task instance, as a task and its callbacks see it."""

    task_id: str
    map_index: int = UNMAPPED
    state: TaskState
    tries: int  # attempts that started, a running one included
    max_tries: int  # the task is retried while tries <= max_tries, as in Airflow
    worker: str | None = None
    queued_at: datetime | None = None
    started_at: datetime | None = None  # of the latest try; a reschedule does not move it
    ended_at: datetime | None = None
    log_url: str = ""  # in answers; a job has its own


class XComValue(Struct, frozen=True):
    """One encoded XCom value, and the task instance that pushed it."""

    run_id: str
    task_id: str
    map_index: int
    value: str


class ConnectionRecord(Struct, frozen=True, omit_defaults=True):
    """A connection, with the fields that it has in Airflow."""

    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None  # JSON text
    description: str | None = None


class AssetUpdate(Struct, frozen=True, omit_defaults=True):
    """What a task announces about an asset that it has updated."""

    name: str
    uri: str
    extra: str = "{}"
    aliases: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # in its extra or its run's conf, which a reader must hide too
    consumer_teams: tuple[str, ...] | None = None  # the other teams that it is for; None for all


class AssetEvent(Struct, frozen=True):
    """An update of an asset, with its time and the task instance that made it, if one did."""

    update: AssetUpdate
    at: datetime
    source: RunInfo | None = None  # None if it came from outside, or from a watcher
    task_id: str | None = None
    map_index: int = UNMAPPED
    team: str | None = None  # of a watcher, which alone is handed the secrets in its event

    @property
    def interval(self) -> Interval:
        """The data interval that it stands for: its run's, or else its own moment."""
        return (self.source.interval if self.source else None) or Interval(self.at, self.at)
