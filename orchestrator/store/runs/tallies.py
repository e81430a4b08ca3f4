"""Running totals of each DAG's runs and tries, which outlive the rows that they count.

A run is counted in the transaction that ends it. A try is counted later, in a batch, so that it
costs its attempt no statement: its row is `untallied` until the statement that adds it up.
"""

from datetime import datetime
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.states import RunState, TaskState
from orchestrator.store.db import direct, locks
from orchestrator.store.db.columns import NOW, Text
from orchestrator.store.db.tables.code import bundles, dags
from orchestrator.store.db.tables.health import run_tallies, try_tallies
from orchestrator.store.db.tables.history import attempts, instances, runs

# With any other, the try has only given its slot back, and will go on.
OUTCOMES = (TaskState.SUCCESS.value, TaskState.FAILED.value, TaskState.SKIPPED.value, "stopped")

_R, _A = runs.c, attempts.c


class RunTally(NamedTuple):
    """How often the runs of a DAG have ended in one state."""

    ended: int = 0
    timed: int = 0  # of those, the ones that nobody had cleared or marked
    seconds: float = 0  # that these took
    last_seconds: float | None = None
    last_ended_at: datetime | None = None


class TryTally(NamedTuple):
    """How often the tries in a DAG have had one outcome, and how long they took."""

    ended: int = 0
    seconds: float = 0


def _seconds(start: sa.ColumnElement[Any], end: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.extract("epoch", end) - sa.extract("epoch", start)


def _insert(dialect: str, table: sa.Table, rows: sa.Select[*tuple[Any, ...]]) -> Any:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    return insert.inline().from_select(table.c.keys(), rows)


@cache
def _count_run(dialect: str) -> sa.Insert:
    state, old = sa.bindparam("ending", type_=Text), run_tallies.c
    is_timed = _R.ended_at.is_(None) & (_R.revision == 0) & _R.started_at.is_not(None)
    took = sa.case((is_timed, _seconds(_R.started_at, NOW)))
    timed, seconds = sa.cast(is_timed, sa.Integer), sa.func.coalesce(took, 0)
    run = sa.select(_R.dag_id, state, sa.literal(1), timed, seconds, took, NOW)
    run = run.where(_R.id == sa.bindparam("pk"), sa.cast(_R.state, Text) != state)
    insert = _insert(dialect, run_tallies, run)
    changes = {name: old[name] + insert.excluded[name] for name in ("ended", "timed", "seconds")}
    changes["last_seconds"] = sa.func.coalesce(insert.excluded.last_seconds, old.last_seconds)
    changes["last_ended_at"] = insert.excluded.last_ended_at
    statement: sa.Insert = insert.on_conflict_do_update(
        index_elements=run_tallies.primary_key, set_=changes
    )
    return statement


def count_run(db: sa.Connection, pk: int, state: RunState) -> None:
    """Count a run that is about to be given this final state. It costs no round trip."""
    direct.write(db, _count_run(db.dialect.name), {"pk": pk, "ending": state.value})


@cache
def _count_tries() -> sa.Insert:
    key = (_A.instance_id, _A.number)
    due = sa.select(*key).where(_A.untallied, _A.outcome.in_(OUTCOMES))
    # A row that is locked is being deleted or amended, and a later batch will have it.
    due = due.with_for_update(skip_locked=True, key_share=True).correlate(None)
    took = _seconds(_A.started_at, _A.ended_at).label("seconds")
    taken = sa.update(attempts).where(sa.tuple_(*key).in_(due)).values(untallied=None)
    tries = taken.returning(_A.instance_id, _A.outcome, took).cte("tries")
    group, seconds = (_R.dag_id, tries.c.outcome), sa.func.greatest(tries.c.seconds, 0)
    sums = sa.select(*group, sa.func.count(), sa.func.sum(seconds)).group_by(*group)
    sums = sums.select_from(tries.join(instances, instances.c.id == tries.c.instance_id).join(runs))
    insert = _insert("postgresql", try_tallies, sums)
    changes = {name: try_tallies.c[name] + insert.excluded[name] for name in TryTally._fields}
    statement: sa.Insert = insert.on_conflict_do_update(
        index_elements=try_tallies.primary_key, set_=changes
    )
    return statement.add_cte(tries)


def count_tries(db: sa.Connection) -> None:
    """Add the tries that have ended since the last call, each once. It works only on Postgres."""
    locks.take_turns(db, "tallies")
    db.execute(_count_tries())


def list_dags(db: sa.Connection) -> list[tuple[str, str, bool]]:
    """The id and the team of each DAG that its bundle still defines, and whether it is paused."""
    query = sa.select(dags.c.dag_id, bundles.c.owner, dags.c.paused).join_from(dags, bundles)
    return list(db.execute(query.where(dags.c.present).order_by(dags.c.dag_id)).tuples())


def of_runs(db: sa.Connection) -> dict[tuple[str, str], RunTally]:
    """By DAG and state."""
    return {(dag, state): RunTally(*rest) for dag, state, *rest in db.execute(run_tallies.select())}


def of_tries(db: sa.Connection) -> dict[tuple[str, str], TryTally]:
    """By DAG and outcome."""
    return {(dag, how): TryTally(*rest) for dag, how, *rest in db.execute(try_tallies.select())}
