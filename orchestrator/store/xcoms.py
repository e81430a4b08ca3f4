"""Values that tasks pass on, as the text that `xcom_codec` makes."""

from collections.abc import Collection, Mapping
from datetime import datetime

import sqlalchemy as sa

from orchestrator.core.protocol import RETURN_KEY, PullXComs, XComValue
from orchestrator.core.states import TaskState
from orchestrator.store import direct
from orchestrator.store.columns import upsert
from orchestrator.store.tables import instances, runs, xcoms

_JOINED = xcoms.join(instances)


def put(db: sa.Connection, instance_id: int, values: Mapping[str, str]) -> None:
    for key, value in values.items():
        row = {"instance_id": instance_id, "key": key, "value": value}
        direct.write(db, upsert(db, xcoms, "value", "pushed_at"), row)


def clear(db: sa.Connection, instance_ids: Collection[int]) -> None:
    if instance_ids:
        gone = sa.delete(xcoms).where(xcoms.c.instance_id == sa.bindparam("owner"))
        db.execute(gone, [{"owner": instance_id} for instance_id in instance_ids])


def pull(db: sa.Connection, wanted: PullXComs, fallback_date: datetime) -> list[XComValue]:
    """`fallback_date` bounds prior dates when the named run belongs to another DAG."""
    query = (
        sa.select(runs.c.run_id, instances.c.task_id, instances.c.map_index, xcoms.c.value)
        .select_from(_JOINED.join(runs))
        .where(runs.c.dag_id == wanted.dag_id)
    )
    if wanted.key is not None:
        query = query.where(xcoms.c.key == wanted.key)
    if wanted.task_ids is not None:
        query = query.where(instances.c.task_id.in_(wanted.task_ids))
    if wanted.map_indexes is not None:
        query = query.where(instances.c.map_index.in_(wanted.map_indexes))
    if wanted.include_prior_dates:
        named = (runs.c.dag_id == wanted.dag_id, runs.c.run_id == wanted.run_id)
        date = db.scalar(sa.select(runs.c.logical_date).where(*named)) or fallback_date
        query = query.where(runs.c.logical_date <= date)
        query = query.order_by(runs.c.logical_date.desc(), runs.c.id.desc())
    else:
        query = query.where(runs.c.run_id == wanted.run_id)
    if wanted.task_ids is None:
        query = query.order_by(xcoms.c.pushed_at.desc())
    query = query.order_by(instances.c.task_id, instances.c.map_index)
    return [XComValue(*row) for row in db.execute(query)]


def _results(run_pk: int, task_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(
        instances.c.run_pk == run_pk,
        instances.c.task_id == task_id,
        instances.c.state == TaskState.SUCCESS,
        xcoms.c.key == RETURN_KEY,
    )


def results(db: sa.Connection, run_pk: int, task_id: str) -> list[tuple[int, str]]:
    """A task's return values, each with its map index, in that order."""
    query = sa.select(instances.c.map_index, xcoms.c.value).select_from(_JOINED)
    query = query.where(_results(run_pk, task_id)).order_by(instances.c.map_index)
    return [(index, value) for index, value in db.execute(query)]


def return_values(db: sa.Connection, run_pk: int) -> dict[int, str]:
    """By instance id."""
    query = sa.select(instances.c.id, xcoms.c.value).select_from(_JOINED)
    query = query.where(instances.c.run_pk == run_pk, xcoms.c.key == RETURN_KEY)
    return dict(db.execute(query).all())


def of_instance(db: sa.Connection, instance_id: int) -> dict[str, str]:
    query = sa.select(xcoms.c.key, xcoms.c.value).where(xcoms.c.instance_id == instance_id)
    return dict(db.execute(query.order_by(xcoms.c.key)).all())
