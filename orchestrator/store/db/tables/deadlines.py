"""The table of the runs' deadlines."""

import sqlalchemy as sa

from orchestrator.store.db.columns import Id, Moment, Text
from orchestrator.store.db.tables.base import metadata, part_of, partial_index, required

deadlines = sa.Table(
    "deadlines",
    metadata,
    part_of("run_pk", "runs.id", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    required("dag_version_id", Id),
    sa.Column("name", Text),
    sa.Column("due_at", Moment),
    sa.Column("queued_at", Moment),
    sa.Column("missed", sa.Boolean),
    sa.Column("error", Text),
    sa.Column("closed_at", Moment, index=True),
    partial_index("ix_deadlines_open", "due_at", where="missed IS NULL"),
)
