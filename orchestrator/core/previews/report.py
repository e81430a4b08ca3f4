"""What a preview says, as the API serves it. Its times are text, written as in the rest of that."""

from typing import Literal

from msgspec import Struct

from orchestrator.core.spec.load_report import LoadError, LoadWarning

State = Literal["loading", "accepted", "unchanged", "rejected", "failed"]
# `kept`: its file is broken. `unknown`: its file does not load with placeholders.
Change = Literal["added", "changed", "removed", "same", "kept", "unknown"]
Tie = Literal["sensor", "marker", "trigger", "triggered", "asset"]
Effect = Literal[
    "removed", "task_removed", "tasks_removed", "dropped", "added", "schedule", "changed"
]


class Setting(Struct, frozen=True):
    """A setting that differs. It has no values if they cannot be told in a few words."""

    name: str
    before: str | None = None
    after: str | None = None


class FieldChange(Struct, frozen=True):
    """A template field that comes out differently."""

    task_id: str
    map_index: int
    field: str
    diff: tuple[str, ...]  # lines that start with "+", "-" or " ", and "…" for a gap
    lines_left_out: int = 0
    error: str | None = None  # why it does not render. The diff is then of the templates
    error_before: str | None = None
    needs_real_values: bool = False  # it fails on placeholders. That diff is of the templates too


class Rendered(Struct, frozen=True):
    """How a DAG's templates would differ in one run."""

    run_id: str | None  # None for a run that was made up, as the DAG has had none
    logical_date: str | None
    fields: tuple[FieldChange, ...] = ()
    fields_left_out: int = 0
    problem: str | None = None  # why they were not compared


class NextRun(Struct, frozen=True):
    """A run that a schedule would make."""

    logical_date: str
    run_at: str


class Outlook(Struct, frozen=True):
    """What one version of a DAG's schedule does from now on, unless the DAG is paused."""

    schedule: str
    next_runs: tuple[NextRun, ...] = ()
    due: int = 0  # the runs that need not wait
    more_due: bool = False  # counting stopped there
    last_due: str | None = None  # the logical date of the last of them
    problem: str | None = None  # why its runs cannot be told


class DagPreview(Struct, frozen=True, kw_only=True):
    """What would become of one DAG."""

    dag_id: str
    change: Change
    file: str
    tasks_added: tuple[str, ...] = ()
    tasks_changed: tuple[str, ...] = ()
    tasks_removed: tuple[str, ...] = ()
    settings: tuple[Setting, ...] = ()
    task_settings: dict[str, tuple[Setting, ...]] = {}
    schedule_changed: bool = False
    before: Outlook | None = None
    after: Outlook | None = None
    paused: bool = False  # after the submission
    runs_at_once: int = 0
    max_active_runs: int | None = None
    rendered: Rendered | None = None


class Dependent(Struct, frozen=True, kw_only=True):
    """A DAG that is tied to one that would change."""

    dag_id: str
    team: str
    bundle: str
    task_id: str | None  # its task that makes the tie, if one does
    tie: Tie
    on: str  # the DAG that would change
    effect: Effect
    target: str | None = None  # the task, group or asset that the effect is about
    breaks: bool = False  # what it needs would be gone


class FileChanges(Struct, frozen=True):
    """The files that differ from those of the bundle's current version."""

    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class Preview(Struct, frozen=True, kw_only=True):
    """What a submission would do. Its `state` is the one that it would end in."""

    id: int
    dry_run: bool = True
    team: str
    bundle: str
    current_version: int | None = None
    state: State
    problem: str | None = None  # why it has `failed`
    workers: int = 0  # that could load it
    worker_team: str | None = None  # set if only that team's own could
    changes: tuple[DagPreview, ...] = ()
    dependents: tuple[Dependent, ...] = ()
    files: FileChanges = FileChanges()
    lock: tuple[str, ...] = ()
    packages: tuple[Setting, ...] = ()  # those whose version would change
    errors: tuple[LoadError, ...] = ()
    broken_files: tuple[str, ...] = ()
    warnings: tuple[LoadWarning, ...] = ()
    new_warnings: tuple[LoadWarning, ...] = ()  # those of them that the current version lacks
