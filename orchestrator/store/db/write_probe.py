"""Finding out whether Postgres takes writes, for `/health`."""

import time

import sqlalchemy as sa
from psycopg2 import errors

from orchestrator.store.db.database import Database, DatabaseOutage
from orchestrator.store.db.postgres import Postgres

READ_ONLY = "read-only"
DISK_FULL = "disk full"
_CAUSES = {"DiskFull": DISK_FULL, "ReadOnlySqlTransaction": READ_ONLY, "NoPrimary": READ_ONLY}
# A full disk may still have room for the probe. Writes that failed are repeated sooner than this.
_DISK_FULL_SECONDS = 10

# An update would fit in a page that is there already, so this asks for some new pages, and gives
# them back at the commit. It locks nothing that others use, and waits for no disk flush.
_GROW_A_FILE = """
    SET LOCAL client_min_messages = warning;
    CREATE TEMP TABLE IF NOT EXISTS health_probe (filler char(1000)) ON COMMIT DELETE ROWS;
    INSERT INTO health_probe SELECT '' FROM generate_series(1, 64)
"""


def why_no_writes(database: Database) -> str | None:
    """Return why the database takes no writes, or None if it does. Raises Unreachable."""
    try:
        with database.connect() as db:
            db.exec_driver_sql(_GROW_A_FILE)
    except DatabaseOutage as outage:
        if not outage.condition:
            raise
        return _CAUSES.get(outage.condition, f"takes no writes ({outage.condition})")
    except sa.exc.DBAPIError as error:
        # Without the right to make temporary tables, only what real writes have met is known.
        if not isinstance(error.orig, errors.InsufficientPrivilege):
            return f"takes no writes ({type(error.orig).__name__})"
    full_at = Postgres.disk_full_at
    return DISK_FULL if full_at and time.monotonic() - full_at < _DISK_FULL_SECONDS else None
