"""Clear, mark and cancel wait here for the coordinator, which alone changes a run's course."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.run_commands.commands import Effects, RunCommand, Stop
from orchestrator.store import events
from orchestrator.store.db.tables.coordination import commands
from orchestrator.store.db.tables.history import runs
from orchestrator.store.runs import pauses

_C = commands.c
_decode = struct_json.decoder(RunCommand | Stop)


class Command(NamedTuple):
    """A clear, mark or cancel that waits to be applied."""

    run_pk: int
    body: RunCommand | Stop
    actor: str
    ignores_pause: int | None


class Result(Effects, frozen=True):
    """What the coordinator did with a command, or why it refused."""

    refusal: str | None = None


def add(
    db: sa.Connection, run_pk: int, body: RunCommand | Stop, actor: str, *, by_task: bool = False
) -> int:
    """Store a command with an event for the coordinator, and return its id.

    What a person restarts in a paused DAG runs in spite of the pause; what a task restarts waits.
    """
    row = {"run_pk": run_pk, "body": struct_json.encode(body).decode(), "actor": actor}
    insert = sa.insert(commands).values(
        ignores_pause=None if by_task else pauses.current_number(run_pk)
    )
    command_id: int = db.execute(insert.returning(_C.id), row).scalar_one()
    events.add(db, events.Kind.COMMAND, command_id)
    return command_id


def wait_for_writers(db: sa.Connection, run_pk: int) -> None:
    """Wait for each transaction that has added a command to this run, and so locks it, to end."""
    db.execute(sa.select(runs.c.id).where(runs.c.id == run_pk).with_for_update())


def exists(db: sa.Connection, command_id: int) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(_C.id == command_id))))


def pending(db: sa.Connection, command_id: int) -> Command | None:
    """Return a command, unless it has a result already or its run is gone."""
    row = db.execute(sa.select(commands).where(_C.id == command_id, _C.result.is_(None))).first()
    return Command(row.run_pk, _decode(row.body), row.actor, row.ignores_pause) if row else None


def list_pending(
    db: sa.Connection, among: Collection[int] | None = None
) -> list[tuple[int, int, str]]:
    """The id, run and DAG of each command that has no result, oldest first."""
    query = sa.select(_C.id, _C.run_pk, runs.c.dag_id).join(runs).where(_C.result.is_(None))
    query = query if among is None else query.where(_C.id.in_(among))
    return [(row.id, row.run_pk, row.dag_id) for row in db.execute(query.order_by(_C.id))]


def set_result(db: sa.Connection, command_id: int, result: Result) -> None:
    text = struct_json.encode(result).decode()
    db.execute(sa.update(commands).where(_C.id == command_id).values(result=text))


def refuse_pending(db: sa.Connection, run_pk: int, reason: str) -> None:
    """Refuse every command that still waits for this run."""
    text = struct_json.encode(Result(refusal=reason)).decode()
    waiting = (_C.run_pk == run_pk, _C.result.is_(None))
    db.execute(sa.update(commands).where(*waiting).values(result=text))


def result(db: sa.Connection, command_id: int) -> Result | None:
    """Return a command's result, or None while it has none."""
    text = db.scalar(sa.select(_C.result).where(_C.id == command_id))
    return None if text is None else struct_json.decode(text, Result)
