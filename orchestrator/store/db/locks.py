"""Locks that are on no row, and limits on how long a transaction waits for one that is."""

import sqlalchemy as sa

# Well below Postgres's deadlock_timeout, so that in a deadlock it is never the other that gives up.
_BRIEFLY = "SET LOCAL lock_timeout = '50ms'"


def wait_only_briefly(db: sa.Connection) -> None:
    """Make this transaction fail rather than wait for a lock. It costs no round trip."""
    if db.dialect.name == "postgresql":
        from orchestrator.store.db import pipelining

        pipelining.driver(db).run(db, _BRIEFLY, can_wait=True)


def take_turns(db: sa.Connection, name: str) -> None:
    """Wait until no other transaction holds this name, and hold it until this one ends."""
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name))))


def share(db: sa.Connection, name: str) -> None:
    """Hold a name until this transaction ends, beside all others but those that `take_turns`."""
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(sa.func.hashtext(name))))
