"""The tables through which the coordinator, the servers and the workers hand on work."""

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Id, Moment, Text
from orchestrator.store.db.tables.base import id_column, metadata, part_of, required

# "Read this again." Deleted in the transaction that stores its effects.
events = sa.Table(
    "events",
    metadata,
    id_column(),
    required("kind", Text),
    sa.Column("subject", Id),
    sa.Column("dag_id", Text),
)

commands = sa.Table(
    "commands",
    metadata,
    id_column(),
    part_of("run_pk", "runs.id", index=True),
    required("body", Text),
    required("actor", Text),
    sa.Column("ignores_pause", sa.Integer),  # for its run; null if a task gave the command
    sa.Column("result", Text),  # null until the coordinator has applied it
)

jobs = sa.Table(
    "jobs",
    metadata,
    id_column(),
    required("kind", Text),
    required("body", Text),
    required("tries", sa.Integer, default=0),
    required("refusals", sa.Integer, server_default="0"),  # by workers that could not start it
    sa.Column("queue", Text),  # if only its workers may take it
    sa.Column("bundle_id", Id),  # whose team it runs as
    sa.Column("team", Text),  # in place of a bundle's
    sa.Column("not_before", Moment),
    sa.Column("sequence", Id, index=True),  # jobs that share one run in order, one at a time
    sa.Column("claim", Text),
    sa.Column("claimed_team", Text),  # as that of a task instance
    sa.Column("worker_id", Text),
    sa.Column("queued_at", Moment, default=NOW),
)

triggers = sa.Table(
    "triggers",
    metadata,
    id_column(),
    part_of("instance_id", "task_instances.id", index=True),
    required("token", Text),  # the instance's, when it deferred
    required("queue", Text),
    required("sealed", Text),
    sa.Column("deadline", Moment),
    sa.Column("claim", Text, index=True),
    sa.Column("claimed_team", Text),  # as that of a task instance
    sa.Column("worker_id", Text, index=True),
    sqlite_autoincrement=True,  # or SQLite would give an ended trigger's id to the next
)

leader = sa.Table(
    "leader",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    required("epoch", sa.BigInteger),
    sa.Column("holder", Text),
    required("renewed_at", Moment),
    sa.CheckConstraint("id = 1", name="single"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Text, primary_key=True),  # new at each start
    required("name", Text),
    required("host", Text),
    required("version", Text, server_default=""),
    sa.Column("token_id", Id),
    sa.Column("team", Text),  # its token's; null for a shared worker
    required("queues", Text),
    required("slots", sa.Integer),
    required("lease_seconds", sa.Float),
    required("status", Text),
    required("ailments", Text, server_default="[]"),
    required("listener_hooks", Text, server_default="[]"),  # of the plugins installed on it
    required("loads_previews", sa.Boolean, server_default=sa.false()),
    required("drain_requested", sa.Boolean, default=False),
    required("beats", sa.BigInteger),
    required("started_at", Moment, default=NOW),
    required("seen_at", Moment, default=NOW),
)

# The requests of workers that have been done, among those whose copies must not be.
receipts = sa.Table(
    "receipts",
    metadata,
    sa.Column("worker_id", Text, primary_key=True),
    sa.Column("receipt", Text, primary_key=True),
    sa.Column("result", Text),
    required("at", Moment, default=NOW, index=True),
)
