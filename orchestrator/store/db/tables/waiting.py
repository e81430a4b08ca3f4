"""The tables of what waits on the world outside: people's answers, watchers, and saved state."""

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Moment, Text
from orchestrator.store.db.tables.base import id_column, metadata, part_of, partial_index, required

approvals = sa.Table(
    "approvals",
    metadata,
    id_column(),
    part_of("instance_id", "task_instances.id", index=True),
    required("token", Text),  # the instance's, when it asked
    required("try_number", sa.Integer),
    required("request", Text),
    sa.Column("sealed", Text),  # what is withheld from it, if it holds secrets
    required("asked_at", Moment, default=NOW),
    sa.Column("deadline", Moment),
    sa.Column("reply", Text),  # null until it is answered, or has timed out
    partial_index("ix_approvals_unanswered", "deadline", where="reply IS NULL"),
    sqlite_autoincrement=True,
)

# One row for each DAG that declares a watcher. Of a team's rows with one fingerprint, one is run.
watchers = sa.Table(
    "watchers",
    metadata,
    id_column(),
    part_of("dag_id", "dags.dag_id", index=True),
    part_of("dag_version_id", "dag_versions.id"),
    required("asset_name", Text),
    required("asset_uri", Text),
    required("name", Text),
    required("trigger", Text),
    required("fingerprint", Text, index=True),
    required("queue", Text),
    sa.Column("claim", Text),
    sa.Column("claimed_team", Text),  # as that of a task instance
    sa.Column("claimed_at", Moment),
    sa.Column("worker_id", Text),
    required("failures", sa.Integer, default=0),  # in a row
    sa.Column("error", Text),  # of the last of them
    sa.Column("not_before", Moment),
    required("log", Text, default=""),  # the end of it
    sqlite_autoincrement=True,
)

task_states = sa.Table(
    "task_states",
    metadata,
    part_of("instance_id", "task_instances.id", primary_key=True),
    sa.Column("key", Text, primary_key=True),
    required("sealed", Text),
    sa.Column("expires_at", Moment),
    sa.Column("until_success_of", sa.Integer),  # if it is void once this try or a later succeeds
    sa.Column("written_at", Moment),  # null in values older than this column
    partial_index("ix_task_states_expiring", "expires_at", where="expires_at IS NOT NULL"),
)

asset_states = sa.Table(
    "asset_states",
    metadata,
    sa.Column("uri", Text, primary_key=True),
    sa.Column("key", Text, primary_key=True),
    sa.Column("team", Text, primary_key=True),
    sa.Column("sealed", Text),  # null if the team has deleted a key that another team has too
    required("has_secrets", sa.Boolean),
    required("written_at", Moment),
)

# The numbers by which Airflow's API knows assets and aliases. None is ever used again.
asset_ids = sa.Table(
    "asset_ids",
    metadata,
    id_column(),
    required("key", Text),
    required("digest", Text, unique=True),  # of the key, which may be too long for an index
    required("created_at", Moment),
)
