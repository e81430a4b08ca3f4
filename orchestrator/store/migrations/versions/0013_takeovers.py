"""The progress of a DAG's move from Airflow, and what such a move needs."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("dags", sa.Column("takeover", sa.Text))
    op.add_column("task_instances", sa.Column("adopted_tries", sa.Integer))
    op.add_column(
        "bundles",
        sa.Column("pauses_new_dags", sa.Boolean, nullable=False, server_default=sa.false()),
    )
