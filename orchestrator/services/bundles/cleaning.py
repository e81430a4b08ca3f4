"""Deleting the versions of bundles that nothing needs, while the cluster goes on working."""

from datetime import datetime

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.store.access import audit
from orchestrator.store.bundles import archives, version_needs
from orchestrator.store.db import locks
from orchestrator.store.db.database import Database


def count_old_versions(database: Database, caller: Principal, before: datetime) -> int:
    """How many versions `delete_old_versions` would delete while all runs stay."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return len(version_needs.unneeded(db, before))


def delete_old_versions(database: Database, caller: Principal, before: datetime) -> int:
    """Delete those that were replaced before a moment and have no run, and return how many."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        if old := version_needs.unneeded(db, before):
            audit.record(db, caller.name, "clean", "all DAGs", f"versions before {iso(before)}")
            # One of them may have read a version while it was current, and be about to use it.
            locks.outwait_transactions(db)
            still = set(version_needs.unneeded(db, before))
            old = [each for each in old if each in still]
    deleted = 0
    for each in old:
        with database.transaction() as db:
            deleted += version_needs.delete(db, each)
    free_files(database, caller)
    return deleted


def free_files(database: Database, caller: Principal) -> None:
    """Delete the files that no version has, also those that an interrupted cleaning has left."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        sweep = archives.Sweep(db)
    has_more = True
    while has_more:
        with database.transaction() as db:
            has_more = sweep.step(db)
