"""Locks that are on no row, and limits on how long a transaction waits for one that is."""

import time

import sqlalchemy as sa

# Well below Postgres's deadlock_timeout, so that in a deadlock it is never the other that gives up.
_BRIEFLY = "SET LOCAL lock_timeout = '50ms'"
_OPEN_TRANSACTIONS = sa.text("""
    SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND datname = current_database() AND pid != pg_backend_pid()
""")
_OUTWAIT_SECONDS = 10.0  # what lasts longer is something like a backup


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


def outwait_transactions(db: sa.Connection) -> None:
    """Wait, outside any transaction, until those that are open now have ended."""
    if db.dialect.name == "postgresql":
        left, give_up_at = set(db.scalars(_OPEN_TRANSACTIONS)), time.monotonic() + _OUTWAIT_SECONDS
        while left and time.monotonic() < give_up_at:
            time.sleep(0.05)
            left.intersection_update(db.scalars(_OPEN_TRANSACTIONS))
