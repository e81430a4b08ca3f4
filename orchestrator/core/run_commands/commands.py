"""The commands that change a run (clear, mark and cancel), and the effects that they report.

Commands are stored as JSON, tagged with the name of their class.
"""

from datetime import datetime

from msgspec import Struct

from orchestrator.core.permissions import Grant
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.states import RunState, TaskState
from orchestrator.core.wording import listed


class Selection(Struct, frozen=True, omit_defaults=True):
    """Which task instances of a run a command is for."""

    name: str | tuple[str, ...] | None = None  # tasks or groups; None for the whole run
    map_index: int | None = None
    downstream: bool = False
    only_failed: bool = False
    upstream: bool = False
    only_running: bool = False
    indexed: tuple[tuple[str, int], ...] = ()  # single instances, besides those of `name`

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,) if isinstance(self.name, str) else self.name or ()


class _Command(Struct, frozen=True, tag=True, kw_only=True):
    """The base of the commands."""

    preview: str | None = None  # the digest of the preview that it must match


class Clear(_Command, frozen=True):
    """Run the selected task instances again."""

    selection: Selection = Selection()
    dag_version: int | None = None  # move the run to this version of the code
    # Those of whoever asks: markers lead only to DAGs that they may clear. None for no limit.
    grants: tuple[Grant, ...] | None = None
    reopens: bool = True  # else a run that has ended stays so, and its tasks wait
    spares_running: bool = False  # it is refused if it would stop an attempt


class Mark(_Command, frozen=True):
    """Set the selected task instances to a final state."""

    selection: Selection
    state: TaskState
    # It clears what has failed below the marks, and reopens a run only if there is any.
    as_airflow: bool = False


class Cancel(_Command, frozen=True):
    """Stop the run and fail it, once the teardowns that it owes have run."""

    once: bool = False  # it leaves alone a run that has failed, or is running those teardowns


class SetRunState(_Command, frozen=True):
    """End the run in a state, or queue it again if it has ended.

    What is under way takes that state, and what has not started is skipped. A run that owes
    teardowns stays open for them.
    """

    state: RunState
    all_tasks: bool = False  # every task takes that state


RunCommand = Clear | Mark | Cancel | SetRunState


class TimeOut(_Command, frozen=True):
    """Fail a run that has passed its `dagrun_timeout`."""

    reason: str
    started_at: datetime | None  # the run's: one that has started anew is left alone


class FailFast(_Command, frozen=True):
    """Stop the other tasks of a run, as this one has failed."""

    failed_task: str
    instance_id: int


# The coordinator's own commands. It stores one only if the run is too large to stop at once.
Stop = TimeOut | FailFast


class LinkedRun(Struct, frozen=True):
    """A run of another DAG that a clear reaches through an ExternalTaskMarker."""

    dag_id: str
    run_id: str
    tasks: tuple[str, ...]


class Effects(Struct, frozen=True):
    """What a command does, by the names of the tasks."""

    tasks: tuple[str, ...] = ()  # cleared, marked or failed
    added: tuple[str, ...] = ()  # those of `tasks` that newer code brings
    removed: tuple[str, ...] = ()  # newer code has no place for them
    released: tuple[str, ...] = ()  # they go on after a mark
    teardowns: tuple[str, ...] = ()  # they still run after a cancel
    linked: tuple[LinkedRun, ...] = ()  # cleared through ExternalTaskMarkers
    unfollowed: tuple[str, ...] = ()  # a sentence for each marker whose task cannot be found
    consequences: tuple[str, ...] = ()  # sentences on what else follows from a mark


def action_of(command: RunCommand) -> str:
    """What the audit trail calls a command."""
    return "mark" if isinstance(command, SetRunState) else type(command).__name__.lower()


def describe(command: RunCommand) -> str | None:
    """Put what a command selects into words, for the audit trail."""
    if isinstance(command, Cancel):
        return None
    if isinstance(command, SetRunState):
        return f"the run, as {command.state}"
    chosen = command.selection
    index = UNMAPPED if chosen.map_index is None else chosen.map_index
    names = [*chosen.names, *(instance_name(*each) for each in chosen.indexed)]
    parts = {
        instance_name(
            listed(names) or ("all tasks" if chosen.name is None else "no task"), index
        ): True,
        "with upstream": chosen.upstream,
        "with downstream": chosen.downstream,
        "only failed": chosen.only_failed,
        "only running": chosen.only_running,
        "on the newest code": isinstance(command, Clear) and command.dag_version,
    }
    words = [part for part, applies in parts.items() if applies]
    return ", ".join([*words, f"as {command.state}"] if isinstance(command, Mark) else words)
