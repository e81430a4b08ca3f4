"""The tables of backfills, and of the dates that each of them runs."""

import sqlalchemy as sa

from orchestrator.core.runs.backfills import Reprocess
from orchestrator.store.db.columns import NOW, Id, Moment, Text, one_of
from orchestrator.store.db.tables.base import id_column, metadata, part_of, partial_index, required

backfills = sa.Table(
    "backfills",
    metadata,
    id_column(),
    part_of("dag_id", "dags.dag_id", index=True),
    required("first_date", Moment),
    required("last_date", Moment),
    sa.Column("conf", Text),
    required("reprocess", one_of(Reprocess)),
    sa.Column("max_active_runs", sa.Integer),  # null if it shares the DAG's
    required("backwards", sa.Boolean),
    required("as_in_airflow", sa.Boolean),
    required("clear", Text),  # the command for each run that it repeats
    sa.Column("ignores_pause", sa.Integer),  # as that of a run
    required("paused", sa.Boolean, default=False),
    required("created_by", Text),
    required("created_at", Moment, default=NOW),
    required("updated_at", Moment, default=NOW),
    sa.Column("cancelled_by", Text),
    sa.Column("completed_at", Moment),
    sa.Column("last_command", Id),  # of those that the coordinator has stored for its runs
    partial_index(
        "ix_backfills_one_open",
        "dag_id",
        where="as_in_airflow AND completed_at IS NULL",
        unique=True,
    ),
)

backfill_dates = sa.Table(
    "backfill_dates",
    metadata,
    part_of("backfill_id", "backfills.id", primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),  # from 0, in the order of running
    required("logical_date", Moment),
    # Null if the date had a run that was left alone, or if its run has been deleted.
    sa.Column("run_pk", sa.ForeignKey("runs.id", ondelete="SET NULL"), index=True),
    required("owes_command", sa.Boolean),  # a clear, or once the backfill is cancelled a cancel
    partial_index("ix_backfill_dates_owing", "backfill_id", "position", where="owes_command"),
)
