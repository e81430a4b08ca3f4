"""Handing a command (clear, mark or cancel) to the coordinator, and waiting for its result."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import Conflict, NotFound, Unreachable
from orchestrator.core.run_commands.commands import Effects, RunCommand, action_of, describe
from orchestrator.process.outages import retry_on_outage
from orchestrator.store.access import audit
from orchestrator.store.cluster import leadership
from orchestrator.store.db.database import Database
from orchestrator.store.runs import commands, runs

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.05
_WAIT_SECONDS, _SECONDS_PER_COMMAND = 15.0, 0.02
_PATIENCE_WITH_LEADER = 3  # times as long: it may be at work on a large run
# Each takes one of a server's threads, so only a few wait for a coordinator to come.
_PLACES_WITHOUT_LEADER = threading.Semaphore(8)


class Written(NamedTuple):
    """A command that has been stored, and its run."""

    run_pk: int
    command_id: int


class Applied(NamedTuple):
    """A run as it is after a command, and what the command did to it."""

    run: runs.Run
    effects: Effects


class CommandRefused(Conflict):
    """The coordinator would not apply the command. The message is its reason."""


class RunDeleted(NotFound):
    """The run was deleted before the command's result could be read."""


def submit_and_wait(
    database: Database,
    write: Callable[[sa.Connection], Written],
    seconds: float,
) -> Applied | None:
    """Commit `write` exactly once, and wait for the coordinator to apply the command that it adds.

    Writing and waiting each last through an outage, for up to `seconds`. None means that the
    command is stored and has not been seen applied; it still will be, once a coordinator leads.
    """
    return _wait(database, _store(database, write, seconds), seconds)


def _store(
    database: Database, write: Callable[[sa.Connection], Written], seconds: float
) -> Written:
    written: Written | None = None

    def write_once() -> Written:
        nonlocal written
        with database.transaction(notify=True) as db:
            # An earlier try may have committed and lost its reply.
            if written is None or not _is_stored(db, written):
                written = write(db)
            return written

    return retry_on_outage(write_once, seconds)


def submit_all(
    database: Database, actor: str, wanted: Sequence[tuple[runs.Run, RunCommand]]
) -> None:
    """Store and audit commands together, and wait for all. What they restart waits in a pause."""
    results = submit_each(database, actor, wanted, heeds_pause=True)
    if results is None:
        raise Unreachable(
            "The change is stored, and will be made once a coordinator leads. Do not repeat it."
        )
    if refusal := next((each for each in results if not isinstance(each, Applied)), None):
        raise refusal


def submit_each(
    database: Database,
    actor: str,
    wanted: Sequence[tuple[runs.Run, RunCommand]],
    *,
    heeds_pause: bool,
) -> list[Applied | CommandRefused | RunDeleted] | None:
    """Store and audit commands together, and return how each went. None if they still wait."""
    written: list[Written] = []

    def write(db: sa.Connection) -> Written:
        written.clear()
        for run, command in wanted:
            command_id = commands.add(db, run.pk, command, actor, by_task=heeds_pause)
            written.append(Written(run.pk, command_id))
            target = audit.Subject(run.info.dag_id, run.info.run_id)
            audit.record(db, actor, action_of(command), target, describe(command))
        return written[-1]

    seconds = _WAIT_SECONDS + _SECONDS_PER_COMMAND * len(wanted)
    if wanted:
        _store(database, write, seconds)
    results: list[Applied | CommandRefused | RunDeleted] = []
    for each in written:
        try:
            if (applied := _wait(database, each, seconds)) is None:
                return None
            results.append(applied)
        except (CommandRefused, RunDeleted) as refusal:
            results.append(refusal)
    return results


def _is_stored(db: sa.Connection, written: Written) -> bool:
    commands.wait_for_writers(db, written.run_pk)
    return commands.exists(db, written.command_id)


def _wait(database: Database, written: Written, seconds: float) -> Applied | None:
    with ExitStack() as held:
        if has_place := _PLACES_WITHOUT_LEADER.acquire(blocking=False):
            held.callback(_PLACES_WITHOUT_LEADER.release)
        return _poll(database, written, seconds, needs_leader=not has_place)


def _poll(
    database: Database, written: Written, seconds: float, *, needs_leader: bool
) -> Applied | None:
    run_pk, command_id = written
    began, pause, patience = time.monotonic(), _FIRST_PAUSE_SECONDS, 1
    while time.monotonic() < began + patience * seconds:
        with suppress(Unreachable), database.connect() as db:
            result = commands.result(db, command_id)
            if result and result.refusal:
                raise CommandRefused(result.refusal)
            if (run := runs.lookup_pk(db, run_pk)) is None:
                raise RunDeleted("The run has been deleted.")
            if result:
                return Applied(run, result)
            if needs_leader or time.monotonic() > began + seconds / 2:
                has_leader = leadership.current(db) is not None
                if needs_leader and not has_leader:
                    return None
                patience = _PATIENCE_WITH_LEADER if has_leader else 1
        time.sleep(pause)
        pause = min(1.1 * pause, _LONGEST_PAUSE_SECONDS)
    return None
