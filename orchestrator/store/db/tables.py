"""The schema. Every change to it needs a migration. JSON is kept in text, which alters nothing."""

from typing import Any

import sqlalchemy as sa

from orchestrator.core.permissions import Role
from orchestrator.core.states import RunState, RunType, TaskState, VersionState
from orchestrator.store.db.columns import NOW, Id, Moment, Text, one_of

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def _id() -> sa.Column[int]:
    return sa.Column("id", Id, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _part_of(name: str, target: str, **options: Any) -> sa.Column[Any]:
    options.setdefault("nullable", False)
    return sa.Column(name, sa.ForeignKey(target, ondelete="CASCADE"), **options)


def _partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    clause = sa.text(where)
    return sa.Index(name, *columns, postgresql_where=clause, sqlite_where=clause, unique=unique)


# Code

archives = sa.Table(
    "archives",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    _required("data", sa.LargeBinary),
)

bundles = sa.Table(
    "bundles",
    metadata,
    _id(),
    _required("owner", Text),
    _required("name", Text),
    sa.Column("version_id", Id),  # the current one
    sa.Column("reload_error", Text),  # why its code no longer loads
    sa.Column("refresh_at", Moment, index=True),  # when to load its `outside_files` again
    sa.UniqueConstraint("owner", "name"),
)

versions = sa.Table(
    "versions",
    metadata,
    _id(),
    _part_of("bundle_id", "bundles.id"),
    _required("number", sa.Integer),
    _required("digest", sa.ForeignKey("archives.digest")),
    _required("root", Text),  # the folder in the archive that imports start from
    _required("target", Text),  # what to load, relative to the root
    sa.Column("dialect", sa.Integer),
    sa.Column("reload_of", Id),  # counts only while that version is the current one
    sa.Column("rollback_to", Id),  # the version that it brings back
    _required("state", one_of(VersionState)),
    _required("result", Text, default="{}"),
    _required("libraries", Text, default="{}"),  # by file
    _required("variables_read", Text, default="{}"),  # the revision of each, or null
    sa.Column("outside_files", Text),  # those that read beyond the bundle; null if not known
    sa.Column("lock", Text),  # its requirements, resolved
    _required("upgrade", sa.Boolean, server_default=sa.false()),  # resolve them afresh
    _required("submitted_by", Text),
    _required("submitted_at", Moment, default=NOW),
    sa.UniqueConstraint("bundle_id", "number"),
)

dag_versions = sa.Table(
    "dag_versions",
    metadata,
    _id(),
    _part_of("version_id", "versions.id"),
    _required("dag_id", Text),
    _required("spec", Text),
    sa.UniqueConstraint("version_id", "dag_id"),
)

dags = sa.Table(
    "dags",
    metadata,
    sa.Column("dag_id", Text, primary_key=True),
    _required("bundle_id", sa.ForeignKey("bundles.id"), index=True),
    _required("dag_version_id", sa.ForeignKey("dag_versions.id")),
    _required("summary", Text),  # what a list shows, so that it need not read every spec
    _required("present", sa.Boolean, default=True),  # in its bundle's current version
    _required("paused", sa.Boolean),
    _required("pause_number", sa.Integer, server_default="0"),  # grows with each pause
    sa.Column("chosen_dialect", sa.Integer),  # by a person, where it was only a guess
    sa.Column("loaded_at", Moment),  # when its file last was
    sa.Column("refresh_error", Text),  # why its file did not load when it was last tried
    sa.Column("next_run_at", Moment, index=True),
    sa.Column("next_logical_date", Moment),
    # Kept here, not looked up among the runs: deleting old runs must not repeat them.
    sa.Column("last_interval_start", Moment),
    sa.Column("last_interval_end", Moment),
    sa.Column("problem", Text),
)

# Runs

runs = sa.Table(
    "runs",
    metadata,
    _id(),
    _part_of("dag_id", "dags.dag_id"),
    _required("run_id", Text),
    _required("dag_version_id", sa.ForeignKey("dag_versions.id")),
    _required("run_type", one_of(RunType)),
    _required("state", one_of(RunState), default=RunState.QUEUED),
    sa.Column("reason", Text),
    _required("logical_date", Moment),
    _required("interval_start", Moment),
    _required("interval_end", Moment),
    _required("run_after", Moment),
    _required("conf", Text, default="{}"),
    sa.Column("masked_conf", Text),  # these two are as an XCom's, if a task put a secret in it
    sa.Column("conf_secrets", Text),
    _required("revision", sa.Integer, default=0),  # grows with each clear or mark
    sa.Column("ignores_pause", sa.Integer),  # the number of the pause in which a person began it
    sa.Column("unheld_tasks", Text),  # if that was by a clear: those that alone ignore the pause
    sa.Column("refreshed", sa.Boolean),  # false while it waits for its file to be loaded again
    sa.Column("refresh_error", Text),
    sa.Column("cancelled_by", Text),  # from then on only its teardowns run
    sa.Column("sla_checked_until", Moment),
    _required("queued_at", Moment, default=NOW),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment, index=True),
    sa.UniqueConstraint("dag_id", "run_id"),
    sa.Index("ix_runs_by_date", "dag_id", "logical_date"),
    _partial_index("ix_runs_open", "dag_id", "state", "logical_date", where="ended_at IS NULL"),
    # A backfill and a catch-up that race may both find a date free.
    _partial_index(
        "ix_runs_one_per_date",
        "dag_id",
        "logical_date",
        where="run_type IN ('scheduled', 'backfill')",
        unique=True,
    ),
    sa.CheckConstraint("(ended_at IS NULL) = (state IN ('queued', 'running'))", name="ended"),
)

instances = sa.Table(
    "task_instances",
    metadata,
    _id(),
    _part_of("run_pk", "runs.id"),
    _required("task_id", Text),
    _required("map_index", sa.Integer),
    _required("state", one_of(TaskState)),
    sa.Column("reason", Text),
    sa.Column("cause", Text),
    _required("tries", sa.Integer, default=0),
    _required("max_tries", sa.Integer),
    sa.Column("token", Text),  # set when it is queued; taking it away stops the attempt
    sa.Column("claim", Text),  # set for as long as a process of it may be alive
    sa.Column("claimed_version", Id),  # the code of that process, if the run has moved on
    sa.Column("message_id", Text),  # Celery's, and so Flower's
    sa.Column("worker_id", Text),
    sa.Column("worker", Text),
    sa.Column("queued_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("length", sa.Integer),
    sa.Column("skips", Text),
    _required("reschedules", sa.Integer, default=0),
    _required("delay", sa.Float, default=0),
    sa.Column("carried", Text),
    sa.Column("resumption", Text),  # what its trigger has left for it, sealed
    sa.Column("rendered", Text),
    sa.Column("map_label", Text),
    sa.UniqueConstraint("run_pk", "task_id", "map_index"),
    _partial_index("ix_task_instances_claimed", "worker_id", where="claim IS NOT NULL"),
    sa.CheckConstraint("state != 'queued' OR token IS NOT NULL", name="queued_has_token"),
    sa.CheckConstraint("state != 'running' OR claim IS NOT NULL", name="running_has_claim"),
)

# How each try ended. The one in progress is described by its task instance.
attempts = sa.Table(
    "attempts",
    metadata,
    _part_of("instance_id", "task_instances.id", primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    _required("outcome", Text),
    sa.Column("reason", Text),
    _required("worker", Text),
    _required("queued_at", Moment),
    _required("started_at", Moment),
    _required("ended_at", Moment, default=NOW, index=True),
)

log_chunks = sa.Table(
    "log_chunks",
    metadata,
    _id(),
    _part_of("instance_id", "task_instances.id"),
    _required("attempt", sa.Integer),
    _required("claim", Text),
    _required("position", sa.Integer),
    _required("data", sa.LargeBinary),
    # A write that is repeated after a lost reply must not repeat its text.
    sa.UniqueConstraint("instance_id", "claim", "position"),
)

xcoms = sa.Table(
    "xcoms",
    metadata,
    _part_of("instance_id", "task_instances.id", primary_key=True),
    sa.Column("key", Text, primary_key=True),
    _required("value", Text),
    sa.Column("masked", Text),  # what people are shown, if the value holds a secret
    sa.Column("secrets", Text),  # those parts of the value, for the tasks that read it to hide
    _required("pushed_at", Moment, default=NOW),
)

asset_events = sa.Table(
    "asset_events",
    metadata,
    _id(),
    sa.Column("instance_id", sa.ForeignKey("task_instances.id", ondelete="SET NULL"), index=True),
    _required("name", Text, index=True),
    _required("uri", Text, index=True),
    _required("event", Text),  # whole, since it outlives the run that made it
)

asset_consumers = sa.Table(
    "asset_consumers",
    metadata,
    sa.Column("key", Text, primary_key=True),
    _part_of("dag_id", "dags.dag_id", primary_key=True, index=True),
)

asset_deliveries = sa.Table(
    "asset_deliveries",
    metadata,
    _part_of("dag_id", "dags.dag_id", primary_key=True),
    _part_of("event_id", "asset_events.id", primary_key=True),
    _part_of("run_pk", "runs.id", nullable=True, index=True),  # null until a run takes it
    _partial_index("ix_asset_deliveries_waiting", "dag_id", where="run_pk IS NULL"),
)

# Coordination

# "Read this again." Deleted in the transaction that stores its effects.
events = sa.Table(
    "events",
    metadata,
    _id(),
    _required("kind", Text),
    sa.Column("subject", Id),
    sa.Column("dag_id", Text),
)

commands = sa.Table(
    "commands",
    metadata,
    _id(),
    _part_of("run_pk", "runs.id", index=True),
    _required("body", Text),
    _required("actor", Text),
    sa.Column("ignores_pause", sa.Integer),  # for its run; null if a task gave the command
    sa.Column("result", Text),  # null until the coordinator has applied it
)

jobs = sa.Table(
    "jobs",
    metadata,
    _id(),
    _required("kind", Text),
    _required("body", Text),
    _required("tries", sa.Integer, default=0),
    _required("refusals", sa.Integer, server_default="0"),  # by workers that could not start it
    sa.Column("queue", Text),  # if only its workers may take it
    sa.Column("not_before", Moment),
    sa.Column("claim", Text),
    sa.Column("worker_id", Text),
)

triggers = sa.Table(
    "triggers",
    metadata,
    _id(),
    _part_of("instance_id", "task_instances.id", index=True),
    _required("token", Text),  # the instance's, when it deferred
    _required("queue", Text),
    _required("sealed", Text),
    sa.Column("deadline", Moment),
    sa.Column("claim", Text, index=True),
    sa.Column("worker_id", Text, index=True),
    sqlite_autoincrement=True,  # or SQLite would give an ended trigger's id to the next
)

leader = sa.Table(
    "leader",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    _required("epoch", sa.BigInteger),
    sa.Column("holder", Text),
    _required("renewed_at", Moment),
    sa.CheckConstraint("id = 1", name="single"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Text, primary_key=True),  # new at each start
    _required("name", Text),
    _required("host", Text),
    _required("queues", Text),
    _required("slots", sa.Integer),
    _required("lease_seconds", sa.Float),
    _required("status", Text),
    _required("ailments", Text, server_default="[]"),
    _required("drain_requested", sa.Boolean, default=False),
    _required("beats", sa.BigInteger),
    _required("started_at", Moment, default=NOW),
    _required("seen_at", Moment, default=NOW),
)

# Settings and access

pools = sa.Table(
    "pools",
    metadata,
    sa.Column("name", Text, primary_key=True),
    _required("slots", sa.Integer),
    sa.Column("description", Text),
)

variables = sa.Table(
    "variables",
    metadata,
    sa.Column("key", Text, primary_key=True),
    _required("sealed", Text),
    _required("revision", Text),
    sa.Column("description", Text),
)

connections = sa.Table(
    "connections",
    metadata,
    sa.Column("conn_id", Text, primary_key=True),
    _required("sealed", Text),
)

tokens = sa.Table(
    "tokens",
    metadata,
    _id(),
    _required("name", Text),
    _required("team", Text),
    _required("role", one_of(Role)),
    _required("digest", Text, unique=True),
    _required("created_at", Moment, default=NOW),
    sa.Column("expires_at", Moment),
    sa.Column("revoked_at", Moment),
    _partial_index("ix_tokens_live_name", "name", where="revoked_at IS NULL", unique=True),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    _part_of("token_id", "tokens.id"),
    _required("is_link", sa.Boolean),  # a login link, which is traded for a session once
    _required("expires_at", Moment),
)

audit = sa.Table(
    "audit",
    metadata,
    _id(),
    _required("at", Moment, default=NOW),
    _required("actor", Text),
    _required("action", Text),
    _required("target", Text, index=True),
    sa.Column("detail", Text),
)
