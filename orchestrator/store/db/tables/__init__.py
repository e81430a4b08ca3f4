"""The schema. Every change to it needs a migration. JSON is kept in text, which alters nothing."""

# Importing a module adds its tables to the metadata.
from orchestrator.store.db.tables import (
    access,
    backfills,
    code,
    configuration,
    coordination,
    deadlines,
    health,
    history,
    logins,
    remote_logs,
    waiting,
)
from orchestrator.store.db.tables.base import metadata

__all__ = [
    "access",
    "backfills",
    "code",
    "configuration",
    "coordination",
    "deadlines",
    "health",
    "history",
    "logins",
    "metadata",
    "remote_logs",
    "waiting",
]
