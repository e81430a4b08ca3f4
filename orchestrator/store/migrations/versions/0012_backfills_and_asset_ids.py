"""Backfills as objects, numbers for assets, and what Airflow's API searches and orders by."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_MOMENT = sa.DateTime(timezone=True)
_ORDER_DATE = sa.text("coalesce(logical_date, run_after)")
# Postgres reads no JSON that holds an escaped NUL or a lone surrogate.
_FILL_EVENTS = r"""
UPDATE asset_events SET (at, dag_id, run_id, task_id, map_index, aliases) = (
    SELECT (e ->> 'at')::timestamptz, e #>> '{source,dag_id}', e #>> '{source,run_id}',
        e ->> 'task_id', coalesce((e ->> 'map_index')::integer, -1), e #>> '{update,aliases}'
    FROM (
        SELECT regexp_replace(event, '\\u(0000|d[89a-f]..)', '\\ufffd', 'gi')::json AS e
    ) AS parsed
)
"""
_FILL_APPROVALS = """
UPDATE approvals SET try_number = coalesce(
    (
        SELECT min(number) FROM attempts
        WHERE instance_id = approvals.instance_id AND ended_at >= approvals.asked_at
    ),
    (SELECT tries FROM task_instances WHERE id = approvals.instance_id)
)
"""


def upgrade() -> None:
    _add_backfills()
    _add_to_assets()
    op.add_column("approvals", sa.Column("try_number", sa.Integer))
    op.execute(_FILL_APPROVALS)
    op.alter_column("approvals", "try_number", nullable=False)
    op.add_column("task_states", sa.Column("written_at", _MOMENT))
    for table in ("pools", "variables", "connections"):
        created_at = sa.Column("created_at", _MOMENT, nullable=False, server_default=sa.func.now())
        op.add_column(table, created_at)


def _add_backfills() -> None:
    op.create_table(
        "backfills",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column(
            "dag_id",
            sa.Text,
            sa.ForeignKey("dags.dag_id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("first_date", _MOMENT, nullable=False),
        sa.Column("last_date", _MOMENT, nullable=False),
        sa.Column("conf", sa.Text),
        sa.Column("reprocess", sa.String(32), nullable=False),
        sa.Column("max_active_runs", sa.Integer),
        sa.Column("backwards", sa.Boolean, nullable=False),
        sa.Column("as_in_airflow", sa.Boolean, nullable=False),
        sa.Column("clear", sa.Text, nullable=False),
        sa.Column("ignores_pause", sa.Integer),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("created_at", _MOMENT, nullable=False),
        sa.Column("updated_at", _MOMENT, nullable=False),
        sa.Column("cancelled_by", sa.Text),
        sa.Column("completed_at", _MOMENT),
        sa.Column("last_command", sa.BigInteger),
        sa.CheckConstraint(
            "reprocess IN ('none', 'failed', 'completed')", name=op.f("ck_backfills_reprocess")
        ),
    )
    op.create_index(
        "ix_backfills_one_open",
        "backfills",
        ["dag_id"],
        unique=True,
        postgresql_where=sa.text("as_in_airflow AND completed_at IS NULL"),
    )
    op.create_table(
        "backfill_dates",
        sa.Column(
            "backfill_id",
            sa.BigInteger,
            sa.ForeignKey("backfills.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("logical_date", _MOMENT, nullable=False),
        sa.Column(
            "run_pk", sa.BigInteger, sa.ForeignKey("runs.id", ondelete="SET NULL"), index=True
        ),
        sa.Column("owes_command", sa.Boolean, nullable=False),
    )
    op.create_index(
        "ix_backfill_dates_owing",
        "backfill_dates",
        ["backfill_id", "position"],
        postgresql_where=sa.text("owes_command"),
    )
    op.add_column("runs", sa.Column("paced_by", sa.BigInteger))
    op.drop_index("ix_runs_open", "runs")
    op.create_index(
        "ix_runs_open",
        "runs",
        ["dag_id", "state", _ORDER_DATE, "paced_by"],
        postgresql_where=sa.text("ended_at IS NULL"),
    )


def _add_to_assets() -> None:
    op.create_table(
        "asset_ids",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", _MOMENT, nullable=False),
    )
    op.add_column("asset_events", sa.Column("at", _MOMENT))
    op.add_column("asset_events", sa.Column("map_index", sa.Integer))
    for name in ("dag_id", "run_id", "task_id", "aliases"):
        op.add_column("asset_events", sa.Column(name, sa.Text))
    op.get_bind().exec_driver_sql(_FILL_EVENTS)
    for name in ("at", "map_index"):
        op.alter_column("asset_events", name, nullable=False)
    op.drop_index("ix_asset_events_uri", "asset_events")
    op.create_index("ix_asset_events_of_asset", "asset_events", ["uri", "at"])
    op.create_index("ix_asset_events_of_run", "asset_events", ["dag_id", "run_id"])
    op.create_index("ix_asset_events_at", "asset_events", ["at"])
    op.create_index(
        "ix_asset_events_aliased",
        "asset_events",
        ["uri"],
        postgresql_where=sa.text("aliases IS NOT NULL"),
    )
    op.create_index("ix_asset_deliveries_event_id", "asset_deliveries", ["event_id"])
