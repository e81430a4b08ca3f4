"""Writing and reading the record of who did what."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.store.access import audit
from orchestrator.store.access.audit import PlacedEntry as PlacedEntry
from orchestrator.store.access.audit import Search as Search
from orchestrator.store.db.database import Database

_LONGEST_LIST = 500


@contextmanager
def audited(
    database: Database, caller: Principal, action: str, target: str, detail: str | None = None
) -> Iterator[sa.Connection]:
    """Open a transaction that commits with its audit entry, and then wakes the coordinator."""
    with database.transaction(notify=True) as db:
        yield db
        audit.record(db, caller.name, action, target, detail)


def joined(names: Iterable[str]) -> str:
    """Many names as one target or detail of an entry."""
    return ", ".join(names)[:_LONGEST_LIST]


def in_entries(names: Iterable[str]) -> Iterator[str]:
    """Many names as the targets of several entries, so that none is cut off."""
    target = ""
    for name in names:
        if target and len(target) + len(name) + 2 > _LONGEST_LIST:
            yield target
            target = ""
        target = f"{target}, {name}" if target else name
    if target:
        yield target


def list_entries(
    database: Database,
    caller: Principal,
    *,
    actor: str | None,
    target: str | None,
    limit: int,
    offset: int,
) -> list[audit.Entry]:
    """List entries, newest first. A DAG's id as `target` also finds what was done to its runs."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return audit.find(db, actor=actor, target=target, limit=limit, offset=offset)


def search(
    database: Database, caller: Principal, wanted: Search, order: Order, page: Page
) -> Listed[PlacedEntry]:
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return audit.search(db, wanted, order, page)


def get_entry(database: Database, caller: Principal, entry_id: int) -> PlacedEntry:
    caller.require(Role.ADMIN)
    with database.connect() as db:
        if entry := audit.lookup(db, entry_id):
            return entry
    raise NotFound(f"The audit trail has no entry {entry_id}.")
