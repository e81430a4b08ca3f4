"""Bundles, versions and DAGs as they are read from the database. It holds no statement."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from orchestrator.core.spec.changes import DagChange
from orchestrator.core.spec.dag import DagSpec, Dialect, DialectChoice, Reads, guess_picks_dates
from orchestrator.core.spec.load_report import LoadError, LoadWarning
from orchestrator.core.spec.rights import AccessControl
from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.protocol.takeover import Takeover


class Bundle(NamedTuple):
    """A named set of files that a team, its `owner`, submits. `version_id` is the current one."""

    id: int
    owner: str
    name: str
    version_id: int | None
    reload_error: str | None
    pauses_new_dags: bool


class LoadResult(Struct, frozen=True, omit_defaults=True):
    """What loading a version found, as `submit` shows it."""

    changes: tuple[DagChange, ...] = ()
    errors: tuple[LoadError, ...] = ()
    warnings: tuple[LoadWarning, ...] = ()
    narrowed: tuple[str, ...] = ()  # the DAGs with `access_control` that the above may tell of
    broken_files: tuple[str, ...] = ()  # that were left out, or if it was refused, could have been
    kept: dict[str, int] = {}  # their DAGs, each with the `dag_version_id` that it stays on
    is_of_kept_dags: bool = False  # it is a refresh of such DAGs, and never the current version


class Version(NamedTuple):
    """One submission, reload or rollback of a bundle, whether or not it was accepted."""

    id: int
    bundle_id: int
    bundle: str
    team: str
    number: int
    code: BundleCode
    upgrade: bool  # the lock of the version before is not to be kept
    reload_of: int | None
    rollback_to: int | None
    state: VersionState
    result: LoadResult
    libraries: dict[str, list[str]]
    variables_read: dict[str, str | None]  # the revision of each
    outside_files: dict[str, Reads] | None  # None if nobody has looked
    submitted_by: str
    submitted_at: datetime


class StoredSpec(NamedTuple):
    """A DAG's spec, with the ids that a later version of its bundle may take over."""

    spec: DagSpec
    spec_id: int
    changed_in: int
    version_id: int


class Summary(Struct, frozen=True):
    """What a list shows of a DAG, stored beside it so that the list need not read every spec."""

    file: str
    schedule: str
    description: str | None
    tags: tuple[str, ...]
    owners: tuple[str, ...]
    dialect: DialectChoice
    guess_picks_dates: bool = False
    queue: str | None = None  # of most of its tasks, or of those that it last had
    has_custom_timetable: bool = False
    display_name: str | None = None


class NarrowedDag(NamedTuple):
    """A DAG whose `access_control` says who reads it."""

    dag_id: str
    bundle_id: int
    team: str
    access_control: AccessControl


class Dag(NamedTuple):
    """A DAG as it is now. It is `present` while its bundle's current version defines it."""

    dag_id: str
    dag_version_id: int
    bundle_id: int
    bundle: str
    team: str
    version: int
    present: bool
    paused: bool
    pause_number: int
    next_run_at: datetime | None
    next_logical_date: datetime | None
    last_interval: Interval | None
    problem: str | None
    summary: Summary
    chosen_dialect: Dialect | None
    access_control: AccessControl | None = None
    reload_error: str | None = None  # its bundle's, which may be about another file
    replan_at: datetime | None = None
    timetable_error: str | None = None
    refresh_error: str | None = None
    takeover: Takeover | None = None
    kept_in: int | None = None  # the earlier version that it stays on, as its new code is broken

    @property
    def dialect(self) -> DialectChoice:
        """The version of Airflow that its file follows, or will once it is loaded again."""
        if self.chosen_dialect and self.summary.dialect.guessed:
            return DialectChoice(self.chosen_dialect, "that was chosen when it was switched on")
        return self.summary.dialect

    @property
    def is_in_doubt(self) -> bool:
        """Whether a guess at its version of Airflow would pick its dates, and nobody has chosen."""
        return self.summary.guess_picks_dates and self.chosen_dialect is None

    @property
    def is_stalled(self) -> bool:
        """Whether it is switched on, and yet starts no scheduled run until somebody chooses."""
        return self.is_in_doubt and not self.paused

    def awaits_choice(self, spec: DagSpec) -> bool:
        """Whether its schedule, which is in `spec`, makes no run until a person picks a version."""
        return guess_picks_dates(spec) and self.chosen_dialect != spec.dialect.version
