"""What a search of runs, task instances or XComs asks for, and the records that it finds.

An empty filter lets everything through.
"""

from datetime import datetime
from typing import NamedTuple

from orchestrator.core.listing import Pattern, Range
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import RunState, TaskState

# The type of a manual run that a task has asked for, in Airflow 3.
OPERATOR_TRIGGERED = "operator_triggered"
# And of one that a person has asked for by naming an asset.
MATERIALIZATION = "asset_materialization"


class RunFilter(NamedTuple):
    """Which runs are meant."""

    dag_ids: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()
    states: tuple[RunState, ...] = ()
    run_types: tuple[str, ...] = ()
    pks: tuple[int, ...] = ()
    versions: tuple[int, ...] = ()  # the numbers of their bundle's versions
    dag_id: Pattern = Pattern()
    dag_display_name: Pattern = Pattern()
    run_id: Pattern = Pattern()
    triggering_user: Pattern = Pattern()
    consumed_asset: str | None = None  # a part of its name or URI
    conf_part: str | None = None
    logical_date: Range = Range()
    run_after: Range = Range()
    started_at: Range = Range()
    ended_at: Range = Range()
    duration: Range = Range()
    updated_at: Range = Range()
    open_ended: bool = False  # a start or an end that has not come counts as the present or later
    nothing: bool = False  # it asks for something that no run here has


class InstanceFilter(NamedTuple):
    """Which task instances are meant."""

    runs: RunFilter = RunFilter()
    task_ids: tuple[str, ...] = ()
    map_indexes: tuple[int, ...] = ()
    only_mapped: bool = False
    states: tuple[TaskState, ...] = ()
    try_numbers: tuple[int, ...] = ()
    pools: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    task_types: tuple[str, ...] = ()
    pool: Pattern = Pattern()
    queue: Pattern = Pattern()
    operator: Pattern = Pattern()
    display_name: Pattern = Pattern()
    map_label: Pattern = Pattern()
    started_at: Range = Range()
    ended_at: Range = Range()
    duration: Range = Range()
    updated_at: Range = Range()
    open_ended: bool = False


class XComFilter(NamedTuple):
    """Which XComs are meant."""

    runs: RunFilter = RunFilter()
    task_ids: tuple[str, ...] = ()
    map_index: Range = Range()
    keys: tuple[str, ...] = ()
    task_id: Pattern = Pattern()
    key: Pattern = Pattern()


class DagVersion(NamedTuple):
    """One version of one DAG."""

    pk: int
    dag_id: str
    number: int  # that of its bundle's version
    bundle: str
    submitted_at: datetime


class Code(NamedTuple):
    """The version of a DAG that something belongs to, with its graph."""

    version: DagVersion
    graph: Graph

    @property
    def display_name(self) -> str:
        return self.graph.spec.display_name or self.version.dag_id


class InstanceRecord(NamedTuple):
    """A task instance as Airflow would have it. That of a run which has not started has no id."""

    id: int | None
    run_pk: int
    dag_id: str
    run_id: str
    dag_version_id: int
    logical_date: datetime | None
    run_after: datetime
    task_id: str
    map_index: int
    state: TaskState
    try_number: int  # it counts a try from when that is scheduled
    max_tries: int | None
    worker: str | None
    queued_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    note: str | None
    map_label: str | None
    rendered: str | None
    links: str | None
    overrides: str | None


class XComRecord(NamedTuple):
    """An XCom without its value."""

    dag_id: str
    run_id: str
    dag_version_id: int
    logical_date: datetime | None
    run_after: datetime
    task_id: str
    map_index: int
    key: str
    pushed_at: datetime
