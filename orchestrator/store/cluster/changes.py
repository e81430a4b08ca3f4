"""Telling cheaply that nothing has changed in the database. It works only on Postgres."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.scheduling.worker_health import OVERDUE_LEASES, SILENT_LEASES
from orchestrator.store.cluster import leadership

_STAMP = sa.text("""
    SELECT last_value + is_called::int,
        (SELECT count(*) FROM leader WHERE now() - renewed_at > :lease)
        + (SELECT count(*) FROM workers WHERE now() - seen_at > lease_seconds * :overdue)
        + (SELECT count(*) FROM workers WHERE now() - seen_at > lease_seconds * :silent)
        + (SELECT count(*) FROM tokens WHERE expires_at <= now())
        + (SELECT count(*) FROM sessions WHERE expires_at <= now())
        + (SELECT count(*) FROM logins WHERE expires_at <= now()),
        pg_postmaster_start_time()
    FROM changes
    WHERE NOT pg_is_in_recovery()
""").bindparams(
    lease=leadership.LEASE,
    overdue=timedelta(seconds=OVERDUE_LEASES),
    silent=timedelta(seconds=SILENT_LEASES),
)
# Whoever has advanced a sequence holds this lock on it until all can see what they wrote.
_IS_BEING_WRITTEN = sa.text("""
    SELECT EXISTS (
        SELECT FROM pg_locks
        WHERE relation = 'changes'::regclass AND mode = 'RowExclusiveLock'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    )
""")


class Stamp(NamedTuple):
    """If two are equal, nothing was committed between them, and no lease or login has run out."""

    writes: int
    lapsed: int  # without a write, it can only grow
    started_at: datetime  # of Postgres: a failover or a restore may set `writes` back


def read_stamp(db: sa.Connection, before: Stamp | None) -> Stamp | None:
    """Return the present stamp, or None while there is a write that is not committed.

    A standby has none either, as it hears of only one in 33 steps of a sequence.
    """
    if (row := db.execute(_STAMP).first()) is None:
        return None
    stamp = Stamp(*row)
    return stamp if stamp == before or not db.scalar(_IS_BEING_WRITTEN) else None
