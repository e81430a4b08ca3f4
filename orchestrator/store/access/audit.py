"""The audit trail: who did what. An entry commits with the change that it describes."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.listing import Listed, Order, Page, Pattern, Range
from orchestrator.store.db.listing import among, matching, page_of, sorting, with_words, within
from orchestrator.store.db.tables.access import audit

_C = audit.c
_COLUMNS = dict(_C.items())


class Subject(NamedTuple):
    """A DAG, or one of its runs, as the target of an entry."""

    dag_id: str
    run_id: str | None = None

    def __str__(self) -> str:
        return self.dag_id if self.run_id is None else f"{self.dag_id}/{self.run_id}"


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


_PLACED = sa.select(*(_C[name] for name in PlacedEntry._fields))


def record(
    db: sa.Connection, actor: str, action: str, target: str | Subject, detail: str | None = None
) -> None:
    subject = target._asdict() if isinstance(target, Subject) else {}
    entry = {"actor": actor, "action": action, "target": str(target), "detail": detail}
    db.execute(sa.insert(audit).values(entry | subject))


def record_each(
    db: sa.Connection, actor: str, action: str, details: Mapping[str, str | None]
) -> None:
    """Add an entry for each of several targets, which are the keys of `details`."""
    if details:
        rows = [{"target": target, "detail": detail} for target, detail in details.items()]
        db.execute(sa.insert(audit).values(actor=actor, action=action), rows)


class Filter(NamedTuple):
    """What a person looks for. An empty part lets everything through."""

    actor: str | None = None
    target: str | None = None  # whole, or a DAG's id for its runs too
    words: str = ""  # each anywhere in the entry


def _found_by(wanted: Filter) -> sa.Select[Any]:
    actor, target, words = wanted
    query = _PLACED.where(with_words(words, _C.actor, _C.action, _C.target, _C.detail))
    if actor:
        query = query.where(_C.actor == actor)
    if target:
        is_within = _C.target.startswith(f"{target}/", autoescape=True)
        # One entry may list all that a request has read, or in older versions changed.
        is_listed = (", " + _C.target + ", ").contains(f", {target}, ", autoescape=True)
        query = query.where(is_within | is_listed)
    return query


def find(db: sa.Connection, wanted: Filter, page: Page) -> list[PlacedEntry]:
    """List entries, newest first."""
    query = _found_by(wanted).order_by(_C.id.desc()).limit(page.limit).offset(page.offset)
    return [PlacedEntry._make(row) for row in db.execute(query)]


def count(db: sa.Connection, wanted: Filter) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(_found_by(wanted).subquery())) or 0


def search(db: sa.Connection, wanted: Search, order: Order, page: Page) -> Listed[PlacedEntry]:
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
