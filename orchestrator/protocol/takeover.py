"""What the `airflow` commands and the server tell each other as a DAG moves from Airflow, or back.

The commands read and write Airflow, so that its password stays on the user's machine.
"""

import json
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from orchestrator.core.records import UNMAPPED, RunInfo
from orchestrator.core.spec.dag import DagSpec, Dialect
from orchestrator.core.spec.schedule import Interval, PlannedRun
from orchestrator.core.states import RunState, RunType, TaskState, TriggeredBy

Moment = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1, max_length=1500)]
Count = Annotated[int, Meta(ge=0, le=2**30)]
MapIndex = Annotated[int, Meta(ge=UNMAPPED, le=2**30)]

# Airflow keeps such ids as `scheduled__…` for runs of its own, so ours get this in front there.
RETURNED_PREFIX = "orchestrator__"


class _Message(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The base of these records."""


class Stage(StrEnum):
    """How far a DAG's move has come."""

    ADOPTING = "adopting"
    ADOPTED = "adopted"
    RETURNING = "returning"
    RETURNED = "returned"


class Takeover(_Message, frozen=True):
    """The progress of a DAG's move. It is stored ahead of each step, so that a repeat can go on."""

    stage: Stage
    api_url: Annotated[str, Meta(pattern=r"^https?://[!-~]+/api/v[12]\Z", max_length=2000)]
    was_paused: bool | None = None  # on the side that it leaves; None until that side has stopped
    stopped_at: Moment | None = None  # since when neither side has started its runs
    # By Airflow's clock: no copy is older than this, and with `is_copied` none is missing either.
    checked_until: Moment | None = None
    is_copied: bool = False
    landmark: tuple[Name, Moment] | None = (
        None  # a run there and its start, to know that Airflow by
    )
    returned_at: Moment | None = None  # by Airflow's clock
    lets_runs_end: bool = False  # of a return: its open runs go on during the pause
    is_recorded: bool = False  # of a return: all that is left is to unpause it in Airflow

    @property
    def url(self) -> str:
        return self.api_url.rpartition("/api/")[0]

    def ended_as(self, stage: Stage) -> "Takeover":
        flags = {"is_recorded": False, "lets_runs_end": False}
        return replace(self, stage=stage, was_paused=None, stopped_at=None, **flags)

    def after_unpause(self) -> "Takeover | None":
        """What still holds when a person has unpaused the DAG here: that ends an open move."""
        return self if self.stage is Stage.ADOPTED else None

    def problem(self, dag_id: str) -> str | None:
        """What to tell people while neither side may be running the DAG."""
        command = {Stage.ADOPTING: "adopt", Stage.RETURNING: "return"}.get(self.stage)
        if command is None or self.was_paused is not False:
            return None
        return (
            "Its move has not finished, so it may be paused both here and in Airflow. If the move "
            f"was interrupted, repeat it: orchestrator airflow {command} --url {self.url} {dag_id}"
        )


class Standing(_Message, frozen=True):
    """One DAG as this cluster has it."""

    spec: DagSpec
    team: str
    paused: bool
    takeover: Takeover | None
    may_move: bool  # whether the caller may
    open_runs: tuple[str, ...]  # the ids of the first few
    held_runs: int  # that cannot end while it is paused
    lacking_pools: tuple[str, ...]
    now: datetime


class Links(_Message, frozen=True):
    """How a DAG depends on others, and they on it."""

    dag_id: str
    stage: Stage | None = None
    produces: tuple[str, ...] = ()  # the URIs of assets, and aliases as `alias:NAME`
    consumes: tuple[str, ...] = ()
    waits_for: tuple[str, ...] = ()  # DAG ids
    triggers: tuple[str, ...] = ()


class NextRunQuery(_Message, frozen=True):
    """Which run would follow `last` at that time, if the file followed that version of Airflow?"""

    dialect: Dialect
    last: Interval | None
    at: Moment


class PastRun(_Message, frozen=True, kw_only=True):
    """A run that has ended, on either side."""

    run_id: Name
    run_type: RunType
    state: RunState
    logical_date: Moment | None
    interval: Interval | None
    run_after: Moment
    queued_at: Moment
    started_at: Moment | None
    ended_at: Moment
    conf: dict[str, Any] = {}
    note: str | None = None
    triggered_by: TriggeredBy | None = None
    triggering_user: str | None = None

    @property
    def is_automated(self) -> bool:
        """Whether it has taken a date of the schedule, which goes on after the latest such run."""
        return self.run_type in (RunType.SCHEDULED, RunType.BACKFILL) and bool(self.logical_date)

    def as_info(self, dag_id: str) -> RunInfo:
        """The run as its own tasks saw it."""
        return RunInfo(
            dag_id=dag_id,
            run_id=self.run_id,
            run_type=self.run_type,
            state=RunState.RUNNING,
            logical_date=self.logical_date,
            interval_start=self.interval.start if self.interval else None,
            interval_end=self.interval.end if self.interval else None,
            run_after=self.run_after,
            conf=json.dumps(self.conf),
            queued_at=self.queued_at,
            started_at=self.started_at,
            triggered_by=self.triggered_by,
            triggering_user=self.triggering_user,
        )


class PastTask(_Message, frozen=True, kw_only=True):
    """A task instance of such a run."""

    task_id: Name
    map_index: MapIndex = UNMAPPED
    state: TaskState
    reason: str | None = None
    tries: Count = 0
    max_tries: Count = 0
    worker: str | None = None
    queued_at: Moment | None = None
    started_at: Moment | None = None
    ended_at: Moment | None = None
    map_label: str | None = None
    note: str | None = None
    rendered: dict[str, str] = {}


class PastXCom(_Message, frozen=True):
    """An XCom of such a task instance, encoded as ours are."""

    task_id: Name
    map_index: MapIndex
    key: Name
    value: str
    pushed_at: Moment


class PastAssetEvent(_Message, frozen=True, kw_only=True):
    """An update of an asset in Airflow."""

    name: Name
    uri: Name
    at: Moment
    extra: dict[str, Any] = {}
    dag_id: str | None = None
    run: PastRun | None = None
    task_id: str | None = None
    map_index: MapIndex = UNMAPPED


class Offer(_Message, frozen=True):
    """Some of Airflow's runs. Of those in `changed`, a task has changed since the last look."""

    runs: Annotated[tuple[PastRun, ...], Meta(max_length=1000)]
    changed: frozenset[str] = frozenset()


class Acceptance(_Message, frozen=True):
    """The ids of the offered runs whose tasks are wanted, and of those that we have otherwise."""

    wanted: tuple[str, ...]
    clashing: tuple[str, ...]


class RunPart(_Message, frozen=True):
    """More of a wanted run. `task_count` is how many task instances it should have by now."""

    run_id: Name
    tasks: tuple[PastTask, ...] = ()
    xcoms: tuple[PastXCom, ...] = ()
    triggering_events: tuple[PastAssetEvent, ...] = ()
    task_count: Count | None = None
    is_last: bool = False


class AssetHistory(_Message, frozen=True):
    """Updates of assets, which start nothing. But `waiting` replaces those that await a run."""

    events: tuple[PastAssetEvent, ...] = ()
    waiting: tuple[PastAssetEvent, ...] | None = None


class Resume(_Message, frozen=True):
    """Take on these DAGs together, each after the last interval that Airflow has run."""

    last: dict[Name, Interval | None]


class Resumed(_Message, frozen=True):
    """A DAG that is ours to run now."""

    paused: bool
    made_up: int  # runs for the intervals that came due while it was paused on both sides


class OwnRun(_Message, frozen=True):
    """A run that was made here, or changed after it was copied."""

    position: int  # to page on from
    revision: int
    run: PastRun
    is_copy: bool
    is_conf_masked: bool


class Outlook(_Message, frozen=True):
    """What Airflow's scheduler would do about the dates that our schedule has passed."""

    last: PastRun | None  # our latest run of the schedule
    passes: int  # dates that it would step over one by one, as they have a run
    repeats: tuple[PlannedRun, ...]  # the first runs that it would make for time that is covered
    would_skip: bool  # an interval has come due since we stopped, and it would leave that out
    waiting: tuple[str, ...]  # the URIs of the assets whose updates await a run here
