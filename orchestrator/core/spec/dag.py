"""`DagSpec` and `TaskSpec`: a DAG's graph and settings, as they are stored in JSON."""

from datetime import datetime
from enum import IntEnum, StrEnum
from typing import Any, Literal

from msgspec import Struct, field

from orchestrator.core.spec.assets import AssetSpec
from orchestrator.core.spec.deadlines import DeadlineSpec
from orchestrator.core.spec.details import DagDetails
from orchestrator.core.spec.mapping import Length
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Continuous, Once, Schedule

DEFAULT_QUEUE = "default"
DEFAULT_POOL = "default_pool"


class Dialect(IntEnum):
    """The Airflow version whose behaviour a DAG gets."""

    AIRFLOW_2 = 2
    AIRFLOW_3 = 3


AS_BEFORE = "it did when it was last submitted"


class DialectChoice(Struct, frozen=True):
    """The version of Airflow that a file follows, and why."""

    version: Dialect
    reason: str  # completes "follows Airflow N because …"
    guessed: bool = False

    @property
    def is_surely_3(self) -> bool:
        """Whether it may get runs with no logical date unasked. A wrong guess would break `ds`."""
        return self.version is Dialect.AIRFLOW_3 and not self.guessed

    @property
    def is_surely_2(self) -> bool:
        """Whether its runs must have a logical date, whatever is asked."""
        return self.version is Dialect.AIRFLOW_2 and not self.guessed


class TriggerRule(StrEnum):
    """Which states of its upstream tasks let a task run."""

    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"


class WeightRule(StrEnum):
    """Whose weights are added to a task's own `priority_weight`."""

    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"


class RetryPolicy(Struct, frozen=True, omit_defaults=True):
    """How often a task is retried, and after how many seconds."""

    retries: int = 0
    delay: float = 300.0
    backoff: float = 0  # the factor by which the delay grows with each try; 0 for none
    max_delay: float | None = None


class Reads(StrEnum):
    """How far beyond its bundle a file goes as it loads, the least first."""

    ENVIRONMENT = "environment"  # a worker's variables, or the libraries installed there
    VARIABLES = "variables"
    OUTSIDE = "outside"  # a folder, a table, a service, or the date


GRAPH_CHANGED = "no longer builds the graph that this run is pinned to"


class ArgumentHashes(Struct, frozen=True, omit_defaults=True):
    """Hashes that tell a numbered task, such as `load__2`, from the others of its name.

    An attempt checks them to see that its task still does the same work: see `pinned_graph.py`.
    """

    names: tuple[int, ...] = ()  # that none of the others has
    words: tuple[int, ...] = ()  # if there is none: all that one of the others lacks


class Pinned(Struct, frozen=True):
    """What an attempt must find when it has loaded a file that reads the outside."""

    shape: int | None
    argument_hashes: ArgumentHashes
    siblings: dict[str, ArgumentHashes]  # by task id, if this task has hashes itself


class ExternalMarker(Struct, frozen=True, omit_defaults=True):
    """The task of another DAG that is cleared along with this one. Each text may be a template."""

    dag_id: str
    task_id: str
    logical_date: str | None = None  # None for that of the marker's own run
    recursion_depth: int = 10


class TaskSpec(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One task: its place in the graph, and the settings that the coordinator needs."""

    task_id: str
    operator: str
    task_type: str | None = None  # the operator's class, if that has another name
    upstream: tuple[str, ...] = ()
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    retry: RetryPolicy = RetryPolicy()

    group: str | None = None  # the id of the innermost group
    # The key in `DagSpec.expansions`: the task's own id, or that of the mapped group around it.
    mapped_by: str | None = None
    is_setup: bool = False
    is_teardown: bool = False
    on_failure_fail_dagrun: bool = False
    # It has nothing to execute, call back or announce, so it succeeds without a worker.
    is_empty: bool = False
    # It keeps its slot while it waits for something else, as a sensor in poke mode does.
    waits_in_slot: bool = False
    # It has a failure or retry callback or email, which a lost attempt still owes.
    reports_failure: bool = False
    skips: Literal["branch", "children", "descendants"] | None = None
    # For a branch, the sets of tasks that its source shows it may choose at once.
    combinations: tuple[tuple[str, ...], ...] = ()
    fingerprint: int | None = None  # of its code, as far as the source shows that
    argument_hashes: ArgumentHashes = field(default=ArgumentHashes(), name="marks")
    marker: ExternalMarker | None = None
    waits_for_dag: str | None = None  # as it is written, so perhaps a template
    # Its tasks or its group there; none for the whole run. None if only a run can tell.
    waits_for_tasks: tuple[str, ...] | None = None
    triggers_dag: str | None = None

    queue: str = DEFAULT_QUEUE
    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    priority_weight: int = 1
    weight_rule: WeightRule = WeightRule.DOWNSTREAM
    max_active_per_dag: int | None = None
    max_active_per_run: int | None = None

    depends_on_past: bool = False
    wait_for_downstream: bool = False
    ignore_first_depends_on_past: bool = True
    start_date: datetime | None = None
    end_date: datetime | None = None
    sla: float | None = None  # seconds after the end of a scheduled run's interval

    line: int | None = None  # in the DAG's file
    owner: str = "airflow"
    display_name: str | None = None
    doc: str | None = None  # Markdown
    plain_docs: dict[str, str] = {}  # by the argument's name, such as doc_rst
    outlets: tuple[str, ...] = ()  # asset URIs


class GroupSpec(Struct, frozen=True, omit_defaults=True):
    """One task group."""

    group_id: str
    label: str
    parent: str | None = None
    tooltip: str = ""
    doc: str | None = None  # Markdown


class EdgeLabel(Struct, frozen=True):
    """The text on one edge of the graph."""

    upstream: str
    downstream: str
    text: str


class ParamSpec(Struct, frozen=True, omit_defaults=True):
    """One of a DAG's params."""

    has_default: bool
    default: Any = None
    schema: dict[str, Any] = {}  # JSON Schema
    description: str | None = None
    is_secret: bool = False  # its default holds a secret: no form shows it, and a spec masks it


class DagSpec(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One version of one DAG."""

    dag_id: str
    file: str  # relative to the bundle's root, with forward slashes
    dialect: DialectChoice
    tasks: tuple[TaskSpec, ...]
    groups: tuple[GroupSpec, ...] = ()
    expansions: dict[str, Length] = {}
    edge_labels: tuple[EdgeLabel, ...] = ()
    params: dict[str, ParamSpec] = {}
    assets: tuple[AssetSpec, ...] = ()
    asset_aliases: dict[str, str] = {}  # the group of each, by name
    reads: Reads | None = None
    ids_vary: bool = False  # at every load, so no attempt could find the same graph

    schedule: Schedule = Schedule()
    # Set if the dialect was guessed: what the same file would mean to the other version.
    other_schedule: Schedule | None = None
    allowed_run_types: tuple[str, ...] = ()  # by Airflow's names; none for all
    starts_paused: bool = True
    max_active_runs: int = 16
    max_active_tasks: int = 16
    max_consecutive_failed_runs: int = 0  # pause after so many; 0 for never
    run_timeout: float | None = None
    deadlines: tuple[DeadlineSpec, ...] = ()
    fail_fast: bool = False
    has_success_callback: bool = False
    has_failure_callback: bool = False
    # A worker decides on the queue, pool and weight of each try: see `Overrides`.
    has_overrides: bool = False
    has_plugins: bool = False  # that an attempt has to load
    listener_hooks: tuple[str, ...] = ()  # of those plugins, if they may need a background job
    # What it lets other teams do, by Airflow's role name. With None, everyone reads it.
    access_control: dict[str, tuple[Right, ...]] | None = None

    line: int | None = None
    display_name: str | None = None
    description: str | None = None
    doc: str | None = None
    tags: tuple[str, ...] = ()
    details: DagDetails = DagDetails()

    def schedule_as(self, dialect: Dialect) -> Schedule:
        """Its schedule as one version of Airflow reads it, if ours is only a guess."""
        is_other = dialect is not self.dialect.version
        return self.other_schedule if is_other and self.other_schedule else self.schedule

    def groups_around(self, task: TaskSpec) -> list[GroupSpec]:
        """The groups that hold a task, the innermost first."""
        by_id, found, group_id = {group.group_id: group for group in self.groups}, [], task.group
        while group_id is not None:
            found.append(by_id[group_id])
            group_id = found[-1].parent
        return found

    @property
    def documented_tasks(self) -> list[TaskSpec]:
        return [task for task in self.tasks if task.doc or task.plain_docs]

    @property
    def has_docs(self) -> bool:
        return bool(self.doc or self.documented_tasks or any(group.doc for group in self.groups))

    @property
    def can_change_any_time(self) -> bool:
        """Whether loading the same file again may give another graph at any moment."""
        return self.reads in (Reads.VARIABLES, Reads.OUTSIDE)


def guess_picks_dates(spec: DagSpec) -> bool:
    """Whether the guess at a file's version of Airflow would decide the dates of its runs."""
    ours, theirs = spec.schedule, spec.other_schedule
    if theirs is None:
        return False
    repeats = not isinstance(ours.timetable, Once | Continuous | None)
    return ours.timetable != theirs.timetable or (repeats and ours.catchup != theirs.catchup)


def how_to_choose(dag_id: str, file: str) -> str:
    """Return the message that asks a person to choose the version of Airflow."""
    return (
        f"Nothing in {file} says which Airflow it is for, and 2 and 3 would run other dates. "
        f"Its schedule waits until you choose: orchestrator dags unpause {dag_id} --airflow 2|3"
    )
