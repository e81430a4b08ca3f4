"""Runs with no logical date, notes on runs and task instances, and where a run came from."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_ORDER_DATE = sa.text("coalesce(logical_date, run_after)")


def upgrade() -> None:
    for name in ("logical_date", "interval_start", "interval_end"):
        op.alter_column("runs", name, nullable=True)
    op.create_check_constraint(
        op.f("ck_runs_whole_interval"), "runs", "(interval_start IS NULL) = (interval_end IS NULL)"
    )
    op.add_column("runs", sa.Column("triggered_by", sa.String(32)))
    op.create_check_constraint(
        op.f("ck_runs_triggeredby"),
        "runs",
        "triggered_by IN "
        "('cli', 'operator', 'rest_api', 'ui', 'test', 'timetable', 'asset', 'backfill')",
    )
    for name in ("triggering_user", "adopted_from", "note"):
        op.add_column("runs", sa.Column(name, sa.Text))
    op.add_column("task_instances", sa.Column("note", sa.Text))
    op.add_column("runs", sa.Column("not_before", sa.DateTime(timezone=True)))
    op.create_index(
        "ix_runs_postponed",
        "runs",
        ["not_before"],
        postgresql_where=sa.text("not_before IS NOT NULL"),
    )
    op.add_column("runs", sa.Column("owns_date", sa.Boolean))
    op.drop_index("ix_runs_one_per_date", "runs")
    op.create_index(
        "ix_runs_one_per_date",
        "runs",
        ["dag_id", "logical_date"],
        unique=True,
        postgresql_where=sa.text("run_type IN ('scheduled', 'backfill') OR owns_date"),
    )
    op.create_index("ix_runs_in_order", "runs", ["dag_id", _ORDER_DATE, "id"])
    op.drop_index("ix_runs_open", "runs")
    op.create_index(
        "ix_runs_open",
        "runs",
        ["dag_id", "state", _ORDER_DATE],
        postgresql_where=sa.text("ended_at IS NULL"),
    )
