"""What plugins need stored: the workers' listeners, the order of their calls, links, overrides."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column(
        "workers", sa.Column("listener_hooks", sa.Text(), nullable=False, server_default="[]")
    )
    op.add_column(
        "runs", sa.Column("clear_number", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("jobs", sa.Column("sequence", sa.BigInteger()))
    op.create_index("ix_jobs_sequence", "jobs", ["sequence"])
    op.add_column("task_instances", sa.Column("links", sa.Text()))
    op.add_column("task_instances", sa.Column("overrides", sa.Text()))
