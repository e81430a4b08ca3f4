"""The plans of custom timetables, workers' findings, deadlines, metrics and remote logs."""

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
    op.create_table(
        "remote_logs",
        sa.Column(
            "instance_id",
            sa.BigInteger,
            sa.ForeignKey("task_instances.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("attempt", sa.Integer, primary_key=True),
        sa.Column("path", sa.Text),
        sa.Column("not_before", _MOMENT, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("kept", sa.Text, nullable=False),
        sa.Column("restored_until", _MOMENT),
        sa.Column("is_restored", sa.Boolean, nullable=False),
    )
    op.create_index("ix_remote_logs_restored_until", "remote_logs", ["restored_until"])
    op.create_index(
        "ix_remote_logs_waiting",
        "remote_logs",
        ["not_before"],
        postgresql_where=sa.text("path IS NULL"),
    )
