"""The audit trail: who did what. An entry commits with the change that it describes."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core.listing import Listed, Order, Page, Pattern, Range
from orchestrator.store.db.columns import Text
from orchestrator.store.db.listing import among, matching, page_of, sorting, within
from orchestrator.store.db.tables.access import audit

_C = audit.c
# Any other action has as its target a DAG's id, or that and a run's with a slash between them.
_OF_NO_DAG = (
    _C.action.regexp_match(" (variable|connection|pool|token|asset|asset state|key|flower)$")
    | _C.action.in_(("submit", "export", "drain", "grant", "ungrant"))
    | _C.action.in_(("log in", "log out", "login refused"))
    | ((_C.action == "transfer") & _C.target.contains("/"))
    | (_C.target == "all DAGs")
)


def _part_of_target(number: int) -> sa.ColumnElement[str]:
    part = sa.func.nullif(sa.func.split_part(_C.target, "/", number), "", type_=Text)
    return sa.case((~_OF_NO_DAG, part))


_COLUMNS = {**dict(_C.items()), "dag_id": _part_of_target(1), "run_id": _part_of_target(2)}


class Entry(Struct, frozen=True):
    """One thing that someone did."""

    at: datetime
    actor: str
    action: str
    target: str
    detail: str | None


class PlacedEntry(NamedTuple):
    """An entry, with its id, and with the DAG and the run that it is about if there are any."""

    id: int
    at: datetime
    actor: str
    action: str
    target: str
    detail: str | None
    dag_id: str | None
    run_id: str | None


class Search(NamedTuple):
    """Filters on entries. `equal` and `like` are by the names of a `PlacedEntry`'s fields."""

    equal: Mapping[str, str]
    like: Mapping[str, Pattern]
    actions: Collection[str]
    other_actions: Collection[str]  # which are left out
    at: Range


_PLACED = sa.select(*(_COLUMNS[name].label(name) for name in PlacedEntry._fields))


def record(
    db: sa.Connection, actor: str, action: str, target: str, detail: str | None = None
) -> None:
    db.execute(sa.insert(audit).values(actor=actor, action=action, target=target, detail=detail))


def find(
    db: sa.Connection, *, actor: str | None, target: str | None, limit: int, offset: int
) -> list[Entry]:
    """List entries, newest first. A DAG's id as `target` also finds what was done to its runs."""
    query = sa.select(*(_C[name] for name in Entry.__struct_fields__)).order_by(_C.id.desc())
    if actor:
        query = query.where(_C.actor == actor)
    if target:
        within = _C.target.startswith(f"{target}/", autoescape=True)
        query = query.where((_C.target == target) | within)
    return [Entry(*row) for row in db.execute(query.limit(limit).offset(offset))]


def search(db: sa.Connection, wanted: Search, order: Order, page: Page) -> Listed[PlacedEntry]:
    """List entries with the DAG and the run that each is about. It works only on Postgres."""
    query = _PLACED.where(
        *(_COLUMNS[name] == text for name, text in wanted.equal.items()),
        *(matching(_COLUMNS[name], pattern) for name, pattern in wanted.like.items()),
        among(_C.action, wanted.actions),
        _C.action.not_in(wanted.other_actions),
        within(_C.at, wanted.at),
    )
    rows, total = page_of(db, query.order_by(*sorting(order, _COLUMNS, _C.id)), page)
    return Listed([PlacedEntry._make(row) for row in rows], total)


def lookup(db: sa.Connection, entry_id: int) -> PlacedEntry | None:
    row = db.execute(_PLACED.where(_C.id == entry_id)).first()
    return PlacedEntry._make(row) if row else None
