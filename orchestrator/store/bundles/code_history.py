"""The versions that one DAG has had in a bundle, and which of them its runs and tasks ran."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.bundles.dag_versions import IS_CARRIED_OVER
from orchestrator.store.bundles.records import Version
from orchestrator.store.db.tables.code import dag_versions, versions
from orchestrator.store.db.tables.history import attempts, instances, runs

_V = versions.c


class Edition(NamedTuple):
    """A version of a bundle that defines the DAG. `pk` is its `dag_version_id`."""

    pk: int
    number: int
    submitted_at: datetime


class EarlierRun(NamedTuple):
    """A run, and the version that it is pinned to."""

    run_id: str
    pk_of_version: int


class Ran(NamedTuple):
    """A task, and a version that it has run."""

    number: int
    task_id: str
    is_last_try: bool  # of any of its instances


def _editions(dag_id: str, bundle_id: int) -> sa.Select[int, int, datetime]:
    query = sa.select(dag_versions.c.id, _V.number, _V.submitted_at).join_from(
        dag_versions, versions
    )
    return query.where(dag_versions.c.dag_id == dag_id, _V.bundle_id == bundle_id)


def _is_older_and_other(than: Version) -> sa.ColumnElement[bool]:
    differs = (_V.digest != than.code.digest) | _V.lock.is_distinct_from(than.code.lock)
    return (_V.bundle_id == than.bundle_id) & (_V.number < than.number) & differs


def newest(db: sa.Connection, dag_id: str, bundle_id: int, most: int) -> list[Edition]:
    """The last versions that were a change for the DAG."""
    query = _editions(dag_id, bundle_id).where(~IS_CARRIED_OVER).order_by(_V.number.desc())
    return [Edition(*row) for row in db.execute(query.limit(most))]


def numbered(db: sa.Connection, dag_id: str, bundle_id: int, number: int) -> Edition | None:
    row = db.execute(_editions(dag_id, bundle_id).where(_V.number == number)).first()
    return Edition(*row) if row else None


def other_code_before(db: sa.Connection, dag_id: str, version: Version) -> Edition | None:
    """The last version before this one that has other files or packages."""
    query = _editions(dag_id, version.bundle_id).where(_is_older_and_other(version))
    row = db.execute(query.order_by(_V.number.desc()).limit(1)).first()
    return Edition(*row) if row else None


def last_run(
    db: sa.Connection, dag_id: str, before_pk: int | None, other_than: Version | None = None
) -> EarlierRun | None:
    """The last run that has started, of those made before one. Perhaps only of older code."""
    query = sa.select(runs.c.run_id, runs.c.dag_version_id).where(
        runs.c.dag_id == dag_id, runs.c.started_at.is_not(None)
    )
    if before_pk is not None:
        query = query.where(runs.c.id < before_pk)
    if other_than:
        query = query.select_from(runs.join(dag_versions).join(versions))
        query = query.where(_is_older_and_other(other_than))
    row = db.execute(query.order_by(runs.c.id.desc()).limit(1)).first()
    return EarlierRun(*row) if row else None


def ran_in(db: sa.Connection, run_pk: int) -> list[Ran]:
    """What the ended tries of a run have run, the newest version first."""
    is_last = sa.case((attempts.c.number == instances.c.tries, 1), else_=0)
    tries = instances.join(attempts).join(
        dag_versions, dag_versions.c.id == attempts.c.dag_version_id
    )
    query = sa.select(_V.number, instances.c.task_id, sa.func.max(is_last))
    query = query.select_from(tries.join(versions)).where(instances.c.run_pk == run_pk)
    query = query.group_by(_V.number, instances.c.task_id)
    rows = db.execute(query.order_by(_V.number.desc(), instances.c.task_id))
    return [Ran(number, task_id, bool(last)) for number, task_id, last in rows]
