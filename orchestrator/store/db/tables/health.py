"""What the coordinator leaves for `/health` to read."""

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Moment, Text
from orchestrator.store.db.tables.base import metadata, required

# The latest fault of each kind.
coordinator_faults = sa.Table(
    "coordinator_faults",
    metadata,
    sa.Column("kind", Text, primary_key=True),
    required("cause", Text),  # an error's class, and never its text: anyone may read this
    required("seen_at", Moment, default=NOW),
)
