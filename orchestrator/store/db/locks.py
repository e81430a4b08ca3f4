"""Keeping a transaction that locks rows for many callers from making them all wait for one."""

import sqlalchemy as sa

# Well below Postgres's deadlock_timeout, so that in a deadlock it is never the other that gives up.
_BRIEFLY = "SET LOCAL lock_timeout = '50ms'"


def wait_only_briefly(db: sa.Connection) -> None:
    """Make this transaction fail rather than wait for a lock. It costs no round trip."""
    if db.dialect.name == "postgresql":
        from orchestrator.store.db import pipelining

        pipelining.driver(db).run(db, _BRIEFLY, can_wait=True)
