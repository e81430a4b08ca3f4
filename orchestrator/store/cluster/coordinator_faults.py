"""The coordinator's latest faults, by which a server tells that it is unwell."""

from datetime import timedelta
from enum import StrEnum

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, upsert
from orchestrator.store.db.tables.health import coordinator_faults as faults

# Long enough for a monitor that asks once a minute.
_RECENT = timedelta(seconds=60)


class Fault(StrEnum):
    """What can be wrong with a coordinator that runs."""

    FAILING = "failing"  # its steps fail one after another
    CONTAINED = "contained"  # it gave up on a run, a schedule or a command


def record(db: sa.Connection, kind: Fault, cause: str) -> None:
    db.execute(upsert(db, faults, "cause", "seen_at"), {"kind": kind.value, "cause": cause})


def clear(db: sa.Connection, kind: Fault) -> None:
    db.execute(sa.delete(faults).where(faults.c.kind == kind.value))


def recent(db: sa.Connection) -> dict[str, str]:
    """Return the cause of each kind of fault that was seen in the last minute."""
    rows = db.execute(sa.select(faults, NOW.label("now")))
    return {row.kind: row.cause for row in rows if row.now - row.seen_at < _RECENT}
