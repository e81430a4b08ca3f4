"""The tables of runs, their task instances, and what those leave behind."""

import sqlalchemy as sa

from orchestrator.core.states import RunState, RunType, TaskState, TriggeredBy
from orchestrator.store.db.columns import NOW, Id, Moment, Text, one_of
from orchestrator.store.db.tables.base import id_column, metadata, part_of, partial_index, required

_ORDER_DATE = "coalesce(logical_date, run_after)"

runs = sa.Table(
    "runs",
    metadata,
    id_column(),
    part_of("dag_id", "dags.dag_id"),
    required("run_id", Text),
    required("dag_version_id", sa.ForeignKey("dag_versions.id"), index=True),
    required("run_type", one_of(RunType)),
    required("state", one_of(RunState), default=RunState.QUEUED),
    sa.Column("reason", Text),
    sa.Column("logical_date", Moment),
    sa.Column("interval_start", Moment),
    sa.Column("interval_end", Moment),
    required("run_after", Moment),
    required("conf", Text, default="{}"),
    sa.Column("masked_conf", Text),  # these two are as an XCom's, if a task put a secret in it
    sa.Column("conf_secrets", Text),
    required("revision", sa.Integer, default=0),  # grows with each clear or mark
    required("clear_number", sa.Integer, default=0),  # how often it was reopened after its end
    sa.Column("ignores_pause", sa.Integer),  # the number of the pause in which a person began it
    sa.Column("unheld_tasks", Text),  # if that was by a clear: those that alone ignore the pause
    sa.Column("refreshed", sa.Boolean),  # false while it waits for its file to be loaded again
    sa.Column("refresh_error", Text),
    sa.Column("cancelled_by", Text),  # from then on only its teardowns run
    sa.Column("sla_checked_until", Moment),
    required("queued_at", Moment, default=NOW),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment, index=True),
    sa.Column("triggered_by", one_of(TriggeredBy)),  # null in runs older than this column
    sa.Column("triggering_user", Text),
    sa.Column("adopted_from", Text),  # the address of the Airflow that made it, and has its logs
    sa.Column("note", Text),
    sa.Column("not_before", Moment),  # set while it waits for a time to come
    sa.Column("owns_date", sa.Boolean),  # true if it was triggered as the only run of its date
    sa.Column("paced_by", Id),  # the backfill that decides when it starts, for as long as one does
    sa.UniqueConstraint("dag_id", "run_id"),
    partial_index("ix_runs_postponed", "not_before", where="not_before IS NOT NULL"),
    sa.Index("ix_runs_in_order", "dag_id", sa.text(_ORDER_DATE), "id"),
    sa.Index("ix_runs_by_date", "dag_id", "logical_date"),
    partial_index(
        "ix_runs_open",
        "dag_id",
        "state",
        sa.text(_ORDER_DATE),
        "paced_by",
        where="ended_at IS NULL",
    ),
    # A backfill, a catch-up and a trigger that race may all find a date free.
    partial_index(
        "ix_runs_one_per_date",
        "dag_id",
        "logical_date",
        where="run_type IN ('scheduled', 'backfill') OR owns_date",
        unique=True,
    ),
    sa.CheckConstraint("(ended_at IS NULL) = (state IN ('queued', 'running'))", name="ended"),
    sa.CheckConstraint("(interval_start IS NULL) = (interval_end IS NULL)", name="whole_interval"),
)

instances = sa.Table(
    "task_instances",
    metadata,
    id_column(),
    part_of("run_pk", "runs.id"),
    required("task_id", Text),
    required("map_index", sa.Integer),
    required("state", one_of(TaskState)),
    sa.Column("reason", Text),
    sa.Column("cause", Text),
    required("tries", sa.Integer, default=0),
    required("max_tries", sa.Integer),
    sa.Column("token", Text),  # set when it is queued; taking it away stops the attempt
    sa.Column("claim", Text),  # set for as long as a process of it may be alive
    sa.Column("claimed_version", Id),  # the code of that process, if the run has moved on
    sa.Column("claimed_team", Text),  # whose secrets it gets, also if its DAG is transferred
    sa.Column("message_id", Text),  # Celery's, and so Flower's
    sa.Column("worker_id", Text),
    sa.Column("worker", Text),
    sa.Column("queued_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("length", sa.Integer),
    sa.Column("skips", Text),
    required("reschedules", sa.Integer, default=0),
    required("delay", sa.Float, default=0),
    sa.Column("carried", Text),
    sa.Column("resumption", Text),  # what its trigger has left for it, sealed
    sa.Column("rendered", Text),
    sa.Column("map_label", Text),
    sa.Column("links", Text),  # its operator's extra links
    sa.Column("overrides", Text),  # what policies and its priority strategy have set for a try
    sa.Column("note", Text),
    sa.Column("adopted_tries", sa.Integer),  # so many of its tries ran in Airflow
    sa.UniqueConstraint("run_pk", "task_id", "map_index"),
    partial_index("ix_task_instances_claimed", "worker_id", where="claim IS NOT NULL"),
    sa.CheckConstraint("state != 'queued' OR token IS NOT NULL", name="queued_has_token"),
    sa.CheckConstraint("state != 'running' OR claim IS NOT NULL", name="running_has_claim"),
)

# How each try ended. The one in progress is described by its task instance.
attempts = sa.Table(
    "attempts",
    metadata,
    part_of("instance_id", "task_instances.id", primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    required("outcome", Text),
    sa.Column("reason", Text),
    required("worker", Text),
    required("queued_at", Moment),
    required("started_at", Moment),
    required("ended_at", Moment, default=NOW, index=True),
    # Of all the processes of the try. Null if none was measured, as when its worker was lost.
    sa.Column("peak_memory_bytes", sa.BigInteger),
    sa.Column("cpu_seconds", sa.Float),
    sa.Column("untallied", sa.Boolean, default=sa.true()),  # until `try_tallies` counts it
    sa.Column("dag_version_id", Id),  # the code that it ran; null in tries older than this column
    partial_index("ix_attempts_untallied", "instance_id", where="untallied"),
)

log_chunks = sa.Table(
    "log_chunks",
    metadata,
    id_column(),
    part_of("instance_id", "task_instances.id"),
    required("attempt", sa.Integer),
    required("claim", Text),
    required("position", sa.Integer),
    required("data", sa.LargeBinary),
    # A write that is repeated after a lost reply must not repeat its text.
    sa.UniqueConstraint("instance_id", "claim", "position"),
)

xcoms = sa.Table(
    "xcoms",
    metadata,
    part_of("instance_id", "task_instances.id", primary_key=True),
    sa.Column("key", Text, primary_key=True),
    required("value", Text),
    sa.Column("masked", Text),  # what people are shown, if the value holds a secret
    sa.Column("secrets", Text),  # those parts of the value, for the tasks that read it to hide
    required("pushed_at", Moment, default=NOW),
)

asset_events = sa.Table(
    "asset_events",
    metadata,
    id_column(),
    sa.Column("instance_id", sa.ForeignKey("task_instances.id", ondelete="SET NULL"), index=True),
    required("name", Text, index=True),
    required("uri", Text),
    required("event", Text),  # whole, since it outlives the run that made it
    # Parts of `event`, to search and order by. Ids do not follow time: history can be adopted.
    required("at", Moment, default=NOW, index=True),
    sa.Column("dag_id", Text),
    sa.Column("run_id", Text),
    sa.Column("task_id", Text),
    required("map_index", sa.Integer, default=-1),
    sa.Column("aliases", Text),
    sa.Index("ix_asset_events_of_asset", "uri", "at"),
    sa.Index("ix_asset_events_of_run", "dag_id", "run_id"),
    partial_index("ix_asset_events_aliased", "uri", where="aliases IS NOT NULL"),
)

asset_consumers = sa.Table(
    "asset_consumers",
    metadata,
    sa.Column("key", Text, primary_key=True),
    part_of("dag_id", "dags.dag_id", primary_key=True, index=True),
)

asset_deliveries = sa.Table(
    "asset_deliveries",
    metadata,
    part_of("dag_id", "dags.dag_id", primary_key=True),
    part_of("event_id", "asset_events.id", primary_key=True, index=True),
    part_of("run_pk", "runs.id", nullable=True, index=True),  # null until a run takes it
    partial_index("ix_asset_deliveries_waiting", "dag_id", where="run_pk IS NULL"),
)
