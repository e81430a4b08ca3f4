"""The table of the tries whose logs are, or will be, in the remote store."""

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Moment, Text
from orchestrator.store.db.tables.base import metadata, part_of, partial_index, required

remote_logs = sa.Table(
    "remote_logs",
    metadata,
    part_of("instance_id", "task_instances.id", primary_key=True),
    sa.Column("attempt", sa.Integer, primary_key=True),
    sa.Column("path", Text),  # null until it has been uploaded
    required("not_before", Moment, default=NOW),
    required("failures", sa.Integer, default=0),
    required("kept", Text, default="all"),  # what the database still has: all, ends or none
    sa.Column("restored_until", Moment, index=True),  # while it has a copy from the remote store
    required("is_restored", sa.Boolean, default=False),  # that copy is whole
    partial_index("ix_remote_logs_waiting", "not_before", where="path IS NULL"),
)
