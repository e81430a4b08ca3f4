"""Writing and reading the record of who did what."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.store.access import audit
from orchestrator.store.access.audit import Filter as Filter
from orchestrator.store.access.audit import PlacedEntry as PlacedEntry
from orchestrator.store.access.audit import Search as Search
from orchestrator.store.access.audit import Subject as Subject
from orchestrator.store.db.database import Database

_LONGEST_LIST = 500


@contextmanager
def audited(
    database: Database,
    caller: Principal,
    action: str,
    target: str | Subject,
    detail: str | None = None,
) -> Iterator[sa.Connection]:
    """Open a transaction that commits with its audit entry, and then wakes the coordinator."""
    with database.transaction(notify=True) as db:
        yield db
        audit.record(db, caller.name, action, target, detail)


def joined(names: Iterable[str]) -> str:
    """Many names as one detail of an entry."""
    return ", ".join(names)[:_LONGEST_LIST]


def what_changed(differences: Iterable[str], *, is_new: bool) -> str:
    """The detail of an entry about something that was set."""
    return "added" if is_new else ", ".join(differences) or "no change"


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
    database: Database, caller: Principal, wanted: Filter, page: Page
) -> list[PlacedEntry]:
    """List entries, newest first."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return audit.find(db, wanted, page)


def count_entries(database: Database, caller: Principal, wanted: Filter) -> int:
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return audit.count(db, wanted)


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
