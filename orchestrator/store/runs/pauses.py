"""Which runs a paused DAG holds.

Pauses are numbered, and a run that a person starts notes the current number. So pausing writes one
row, however many runs are open, and a run that is made at the same moment cannot slip past it.
"""

import json
from collections.abc import Collection

import sqlalchemy as sa

from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.history import instances, runs

EVERY_PAUSE = -1  # for a cancelled run, whose teardowns no pause may hold

_IGNORED = sa.func.coalesce(runs.c.ignores_pause, EVERY_PAUSE - 1)
# Of a row of `runs` joined with its DAG's.
HELD = dags.c.paused & (dags.c.pause_number != _IGNORED) & (_IGNORED != EVERY_PAUSE)
# Null if the pause holds none of the run's tasks; else a JSON list of those that it lets through.
UNHELD = sa.case(
    (runs.c.ended_at.is_not(None), None), (HELD, "[]"), (dags.c.paused, runs.c.unheld_tasks)
)
# To its author, a task that has given its slot back unasked is still running.
SUSPENDED = (instances.c.reschedules > 0) & instances.c.carried.is_not(None)
INSTANCE_IS_HELD = ~SUSPENDED & sa.exists().where(
    runs.c.id == instances.c.run_pk, dags.c.dag_id == runs.c.dag_id, HELD
)
_HELD_RUNNING = (
    sa.select(runs.c.id, UNHELD)
    .join(dags)
    .where(runs.c.dag_id == sa.bindparam("dag"), runs.c.ended_at.is_(None), UNHELD.is_not(None))
    .where(runs.c.state == "running")
)


def held_running(db: sa.Connection, dag_id: str) -> dict[int, frozenset[str] | None]:
    """Each running run that the pause holds, with the tasks that it lets through."""
    return {pk: pause_exemptions(text) for pk, text in db.execute(_HELD_RUNNING, {"dag": dag_id})}


def pause_exemptions(stored: str | None) -> frozenset[str] | None:
    return None if stored is None else frozenset(json.loads(stored))


def current_number(run_pk: int) -> sa.ScalarSelect[int]:
    """A subquery for the number of the latest pause of the run's DAG."""
    return sa.select(dags.c.pause_number).join(runs).where(runs.c.id == run_pk).scalar_subquery()


def read_current_number(db: sa.Connection, run_pk: int) -> int | None:
    return db.scalar(sa.select(current_number(run_pk)))


def let_run_ignore(
    db: sa.Connection, run_pk: int, pause: int | None, only: Collection[str] | None = None
) -> None:
    """Let a run go on during the pause with this number: all its tasks, or `only` some."""
    tasks = None if only is None else json.dumps(sorted(only))
    change = {"ignores_pause": pause, "unheld_tasks": tasks}
    db.execute(sa.update(runs).where(runs.c.id == run_pk).values(change))
