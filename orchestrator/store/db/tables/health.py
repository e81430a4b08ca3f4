"""What the coordinator leaves for `/health` to read, and how far it has reported metrics."""

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Id, Moment, Text
from orchestrator.store.db.tables.base import metadata, required

# The latest fault of each kind.
coordinator_faults = sa.Table(
    "coordinator_faults",
    metadata,
    sa.Column("kind", Text, primary_key=True),
    required("cause", Text),  # an error's class, and never its text: anyone may read this
    required("seen_at", Moment, default=NOW),
)

# One row: up to where the engine's metrics have been sent.
reported = sa.Table(
    "metrics_reported",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    required("until", Moment),
    required("asset_event_id", Id),
)
