"""Which runs a paused DAG holds.

Pauses are numbered, and a run that a person starts notes the current number. So pausing writes one
row, however many runs are open, and a run that is made at the same moment cannot slip past it.
"""

import sqlalchemy as sa

from orchestrator.store.tables import dags, instances, runs

EVERY_PAUSE = -1  # for a cancelled run, whose teardowns no pause may hold

_IGNORED = sa.func.coalesce(runs.c.ignores_pause, EVERY_PAUSE - 1)
# Of a row of `runs` joined with its DAG's.
HELD = dags.c.paused & (dags.c.pause_number != _IGNORED) & (_IGNORED != EVERY_PAUSE)
INSTANCE_IS_HELD = sa.exists().where(
    runs.c.id == instances.c.run_pk, dags.c.dag_id == runs.c.dag_id, HELD
)
_HELD_RUNNING = (
    sa.select(runs.c.id)
    .join(dags)
    .where(runs.c.dag_id == sa.bindparam("dag"), runs.c.ended_at.is_(None), HELD)
    .where(runs.c.state == "running")
)


def held_running(db: sa.Connection, dag_id: str) -> set[int]:
    return set(db.scalars(_HELD_RUNNING, {"dag": dag_id}))


def current_number(run_pk: int) -> sa.ScalarSelect[int]:
    """Of the latest pause of the run's DAG."""
    return sa.select(dags.c.pause_number).join(runs).where(runs.c.id == run_pk).scalar_subquery()


def let_run_ignore(db: sa.Connection, run_pk: int, pause: int | None) -> None:
    db.execute(sa.update(runs).where(runs.c.id == run_pk).values(ignores_pause=pause))
