"""The runs that custom timetables have planned, workers' findings, deadlines and metrics."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("dags", sa.Column("replan_at", _MOMENT))
    op.add_column("dags", sa.Column("timetable_error", sa.Text))
    op.create_index("ix_dags_replan_at", "dags", ["replan_at"])
    op.create_table(
        "timetable_plans",
        sa.Column(
            "dag_id", sa.Text, sa.ForeignKey("dags.dag_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("dag_version_id", sa.BigInteger, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
    )
    op.create_table(
        "findings",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("finding", sa.Text),
        sa.Column("asked_at", _MOMENT, nullable=False),
    )
    op.create_table(
        "deadlines",
        sa.Column(
            "run_pk", sa.BigInteger, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("dag_version_id", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("due_at", _MOMENT),
        sa.Column("queued_at", _MOMENT),
        sa.Column("missed", sa.Boolean),
        sa.Column("error", sa.Text),
        sa.Column("closed_at", _MOMENT),
    )
    op.create_index("ix_deadlines_closed_at", "deadlines", ["closed_at"])
    op.create_index(
        "ix_deadlines_open", "deadlines", ["due_at"], postgresql_where=sa.text("missed IS NULL")
    )
    op.create_table(
        "metrics_reported",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("until", _MOMENT, nullable=False),
        sa.Column("asset_event_id", sa.BigInteger, nullable=False),
    )
