"""Values that tasks pass on, as the text that `xcom_codec` makes."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import TooLarge
from orchestrator.core.records import RETURN_KEY, XComValue
from orchestrator.core.states import TaskState
from orchestrator.protocol.cluster.attempts import MaskedValue
from orchestrator.protocol.questions import PullXComs
from orchestrator.protocol.xcom_codec import DISCARDED_KEY, STORED
from orchestrator.store.db import direct, large_reads
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.history import instances, runs, xcoms
from orchestrator.store.runs.runs import ORDER_DATE

REPLACED = ("value", "masked", "secrets", "pushed_at")  # by a later push of the same key

_JOINED = xcoms.join(instances)
_SHOWN = sa.func.coalesce(xcoms.c.masked, xcoms.c.value)
_IS_VISIBLE = xcoms.c.key != DISCARDED_KEY
_NEEDS_PURGE = xcoms.c.value.startswith(STORED) | ~_IS_VISIBLE
_CLEAR = (
    sa.delete(xcoms)
    .where(xcoms.c.instance_id.in_(sa.bindparam("ids", expanding=True)))
    .returning(xcoms.c.instance_id, xcoms.c.key, sa.case((_NEEDS_PURGE, xcoms.c.value)))
)
_IDS_AT_ONCE = 1_000
_MOST_DISCARDED = 10_000


def put(
    db: sa.Connection, instance_id: int, key: str, value: str, masked: MaskedValue | None
) -> None:
    row = {"instance_id": instance_id, **row_of(key, value, masked)}
    direct.write(db, upsert(db, xcoms, *REPLACED), row)


def row_of(key: str, value: str, masked: MaskedValue | None) -> dict[str, str | None]:
    hidden = {"masked": masked and masked.shown, "secrets": masked and json.dumps(masked.secrets)}
    return {"key": key, "value": value, **hidden}


def clear(db: sa.Connection, instance_ids: Collection[int]) -> None:
    """Delete XComs. Those of a backend are noted, for the task's next try to purge."""
    ids = list(instance_ids)
    discarded: defaultdict[int, list[list[str]]] = defaultdict(list)
    for at in range(0, len(ids), _IDS_AT_ONCE):
        for owner, key, value in db.execute(_CLEAR, {"ids": ids[at : at + _IDS_AT_ONCE]}):
            if value:
                discarded[owner] += json.loads(value) if key == DISCARDED_KEY else [[key, value]]
    for owner, entries in discarded.items():
        if entries:
            put(db, owner, DISCARDED_KEY, json.dumps(entries[-_MOST_DISCARDED:]), None)


def pull(
    db: sa.Connection, wanted: PullXComs, fallback_date: datetime
) -> tuple[list[XComValue], set[str]]:
    """Return the true values that a task asks for, and the secrets in them.

    `fallback_date` bounds prior dates when the named run belongs to another DAG.
    """
    owner = (runs.c.run_id, instances.c.task_id, instances.c.map_index)
    query = _asked_for(db, wanted, fallback_date).with_only_columns(xcoms.c.secrets, *owner)
    rows = large_reads.read(db, query, xcoms.c.value)
    return [XComValue(*row[1:]) for row in rows], _decode_secrets(row.secrets for row in rows)


def pull_in_full(
    db: sa.Connection, wanted: PullXComs, fallback_date: datetime
) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    """Return the rows of `pull`, with all that is known of them. Raises TooLarge."""
    query = _asked_for(db, wanted, fallback_date)
    size = query.with_only_columns(sa.func.sum(sa.func.length(xcoms.c.value))).order_by(None)
    if (db.scalar(size) or 0) > limits.MESSAGE_BYTES:
        raise TooLarge(f"Those XComs take more than {limits.MESSAGE_BYTES // limits.MB} MB.")
    more = (xcoms.c.key, xcoms.c.masked, xcoms.c.pushed_at, instances.c.state)
    return db.execute(query.add_columns(*more).where(_IS_VISIBLE)).all()


def _asked_for(
    db: sa.Connection, wanted: PullXComs, fallback_date: datetime
) -> sa.Select[*tuple[Any, ...]]:
    query = (
        sa.select(runs.c.run_id, instances.c.task_id, instances.c.map_index, xcoms.c.value)
        .add_columns(xcoms.c.secrets)
        .select_from(_JOINED.join(runs))
        .where(runs.c.dag_id == wanted.dag_id)
    )
    query = query.where(_IS_VISIBLE if wanted.key is None else xcoms.c.key == wanted.key)
    if wanted.task_ids is not None:
        query = query.where(instances.c.task_id.in_(wanted.task_ids))
    if wanted.map_indexes is not None:
        query = query.where(instances.c.map_index.in_(wanted.map_indexes))
    if wanted.include_prior_dates:
        named = (runs.c.dag_id == wanted.dag_id, runs.c.run_id == wanted.run_id)
        date = db.scalar(sa.select(ORDER_DATE).where(*named)) or fallback_date
        query = query.where(date >= ORDER_DATE)
        query = query.order_by(ORDER_DATE.desc(), runs.c.id.desc())
    else:
        query = query.where(runs.c.run_id == wanted.run_id)
    if wanted.task_ids is None:
        query = query.order_by(xcoms.c.pushed_at.desc())
    return query.order_by(instances.c.task_id, instances.c.map_index)


def _decode_secrets(secrets: Iterable[str | None]) -> set[str]:
    return {secret for stored in secrets if stored for secret in json.loads(stored)}


def _results(run_pk: int, task_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(
        instances.c.run_pk == run_pk,
        instances.c.task_id == task_id,
        instances.c.state == TaskState.SUCCESS,
        xcoms.c.key == RETURN_KEY,
    )


def results(db: sa.Connection, run_pk: int, task_id: str) -> tuple[list[tuple[int, str]], set[str]]:
    """A task's true return values, each with its map index, in that order; and their secrets."""
    query = sa.select(instances.c.map_index, xcoms.c.secrets).select_from(_JOINED)
    query = query.where(_results(run_pk, task_id)).order_by(instances.c.map_index)
    rows = large_reads.read(db, query, xcoms.c.value)
    return [(row.map_index, row[-1]) for row in rows], _decode_secrets(row.secrets for row in rows)


def return_values(
    db: sa.Connection, run_pk: int, most_bytes: int | None = None
) -> dict[int, str | None]:
    """A run's return values with their secrets masked, by instance id. A larger one is None."""
    shown = _SHOWN if most_bytes is None else large_reads.unless_larger(db, _SHOWN, most_bytes)
    query = sa.select(instances.c.id, shown).select_from(_JOINED)
    query = query.where(instances.c.run_pk == run_pk, xcoms.c.key == RETURN_KEY)
    return dict(db.execute(query).all())


def return_value(db: sa.Connection, instance_id: int) -> str | None:
    """One task instance's return value, with its secrets masked."""
    query = sa.select(xcoms.c.key).where(xcoms.c.instance_id == instance_id)
    rows = large_reads.read(db, query.where(xcoms.c.key == RETURN_KEY), _SHOWN)
    return rows[0][-1] if rows else None


def of_instance(db: sa.Connection, instance_id: int) -> dict[str, str]:
    """A task instance's XComs by key, with the secrets in both masked."""
    query = sa.select(xcoms.c.key, _SHOWN, xcoms.c.secrets).where(
        xcoms.c.instance_id == instance_id, _IS_VISIBLE
    )
    rows = db.execute(query.order_by(xcoms.c.key))
    return {shown_key(key, secrets): value for key, value, secrets in rows}


def shown_key(key: str, secrets: str | None) -> str:
    """Mask an XCom's key by the column `secrets`."""
    if key != RETURN_KEY:
        for secret in sorted(_decode_secrets([secrets]), key=len, reverse=True):
            key = key.replace(secret, MASK)
    return key
