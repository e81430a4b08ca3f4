"""What the coordinator leaves for `/health` to read, and what metrics are made of."""

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Id, Moment, Text
from orchestrator.store.db.tables.base import metadata, part_of, required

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

# These two only grow, whatever is cleared or deleted, for as long as their DAG exists.
run_tallies = sa.Table(
    "run_tallies",
    metadata,
    part_of("dag_id", "dags.dag_id", primary_key=True),
    sa.Column("state", Text, primary_key=True),
    required("ended", sa.BigInteger),
    required("timed", sa.BigInteger),  # of those, the ones that nobody had cleared or marked
    required("seconds", sa.Float),  # that these took
    sa.Column("last_seconds", sa.Float),
    required("last_ended_at", Moment),
)

try_tallies = sa.Table(
    "try_tallies",
    metadata,
    part_of("dag_id", "dags.dag_id", primary_key=True),
    sa.Column("outcome", Text, primary_key=True),
    required("ended", sa.BigInteger),
    required("seconds", sa.Float),
)
