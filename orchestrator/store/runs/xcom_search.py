"""Searching XComs, and reading or deleting single ones. It works only on Postgres."""

import json
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.records import RETURN_KEY
from orchestrator.core.runs.searches import XComFilter, XComRecord
from orchestrator.protocol.xcom_codec import DISCARDED_KEY
from orchestrator.store.db.columns import Text
from orchestrator.store.db.listing import Column, among, matching, page_of, sorting, within
from orchestrator.store.db.tables.history import instances, runs, xcoms
from orchestrator.store.runs import run_search

_X, _I = xcoms.c, instances.c
_SECRET = sa.func.json_array_elements_text(run_search.as_json(_X.secrets)).column_valued()
_KEY_IS_SECRET = sa.and_(
    _X.secrets.is_not(None),
    _X.key != RETURN_KEY,
    sa.exists().where(sa.func.strpos(_X.key, _SECRET) > 0).correlate(xcoms),
)
_SHOWN_KEY = sa.case((_KEY_IS_SECRET, sa.literal(MASK, Text)), else_=_X.key)
_COLUMNS: dict[str, Column] = {
    **{name: runs.c[name] for name in XComRecord._fields[:5]},
    "task_id": _I.task_id,
    "map_index": _I.map_index,
    "key": _SHOWN_KEY,
    "pushed_at": _X.pushed_at,
}
_SELECT = (
    sa.select(*_COLUMNS.values())
    .select_from(xcoms.join(instances).join(runs))
    .where(_X.key != DISCARDED_KEY)
)


class StoredXCom(NamedTuple):
    """An XCom with its true value."""

    record: XComRecord  # its key is masked if that holds a secret
    value: str
    secrets: list[str]  # in its value or its key


def search(
    db: sa.Connection, wanted: XComFilter, hidden: Collection[str], order: Order, page: Page
) -> Listed[XComRecord]:
    query = _SELECT.where(
        *run_search.conditions(wanted.runs, hidden),
        among(_I.task_id, wanted.task_ids),
        within(_I.map_index, wanted.map_index),
        among(_SHOWN_KEY, wanted.keys),
        matching(_I.task_id, wanted.task_id),
        matching(_SHOWN_KEY, wanted.key),
    )
    rows, total = page_of(db, query.order_by(*sorting(order, _COLUMNS, _I.id, _X.key)), page)
    return Listed([XComRecord(*row) for row in rows], total)


def read(
    db: sa.Connection, run_pk: int, task_ids: Collection[str], map_index: int | None, key: str
) -> list[StoredXCom]:
    """Read the XComs of a key, by task and map index. With no index, those of every instance."""
    query = _SELECT.add_columns(_X.value, _X.secrets)
    query = query.where(_I.run_pk == run_pk, _I.task_id.in_(task_ids), _X.key == key)
    if map_index is not None:
        query = query.where(_I.map_index == map_index)
    rows = db.execute(query.order_by(_I.task_id, _I.map_index))
    return [
        StoredXCom(XComRecord(*fields), value, json.loads(secrets or "[]"))
        for *fields, value, secrets in rows
    ]


def delete(db: sa.Connection, instance_id: int, key: str) -> None:
    db.execute(sa.delete(xcoms).where(_X.instance_id == instance_id, _X.key == key))


def begin_change(db: sa.Connection, run_pk: int) -> None:
    """Raise the run's revision, so that workers drop what they have cached. It locks the run."""
    db.execute(sa.update(runs).where(runs.c.id == run_pk).values(revision=runs.c.revision + 1))
