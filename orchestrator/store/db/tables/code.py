"""The tables of bundles, their versions, and the DAGs in them."""

import sqlalchemy as sa

from orchestrator.core.states import VersionState
from orchestrator.store.db.columns import NOW, Id, Moment, Text, one_of
from orchestrator.store.db.tables.base import id_column, metadata, part_of, required

archives = sa.Table(
    "archives",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    sa.Column("manifest", Text),  # the chunks of the list of its files
    sa.Column("data", sa.LargeBinary),  # or else the whole zip file
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    required("data", sa.LargeBinary),  # deflated
)

bundles = sa.Table(
    "bundles",
    metadata,
    id_column(),
    required("owner", Text),
    required("name", Text),
    sa.Column("version_id", Id),  # the current one
    sa.Column("reload_error", Text),  # why its code no longer loads
    sa.Column("refresh_at", Moment, index=True),  # when to load its `outside_files` again
    required("pauses_new_dags", sa.Boolean, server_default=sa.false()),  # whatever they ask for
    sa.UniqueConstraint("owner", "name"),
)

versions = sa.Table(
    "versions",
    metadata,
    id_column(),
    part_of("bundle_id", "bundles.id"),
    required("number", sa.Integer),
    required("digest", sa.ForeignKey("archives.digest"), index=True),
    required("root", Text),  # the folder in the archive that imports start from
    required("target", Text),  # what to load, relative to the root
    sa.Column("dialect", sa.Integer),
    sa.Column("reload_of", Id),  # counts only while that version is the current one
    sa.Column("rollback_to", Id),  # the version that it brings back
    required("state", one_of(VersionState)),
    required("result", Text, default="{}"),
    required("libraries", Text, default="{}"),  # by file
    required("variables_read", Text, default="{}"),  # the revision of each, or null
    sa.Column("outside_files", Text),  # those that read beyond the bundle; null if not known
    sa.Column("lock", Text),  # its requirements, resolved
    required("upgrade", sa.Boolean, server_default=sa.false()),  # resolve them afresh
    required("submitted_by", Text),
    required("submitted_at", Moment, default=NOW),
    sa.UniqueConstraint("bundle_id", "number"),
)

file_loads = sa.Table(
    "file_loads",
    metadata,
    part_of("bundle_id", "bundles.id", primary_key=True),
    sa.Column("file", Text, primary_key=True),
    required("record", sa.LargeBinary),
)

specs = sa.Table("specs", metadata, id_column(), required("spec", Text))

# A spec together with the code that it runs on. Each version of a bundle has one for each DAG.
dag_versions = sa.Table(
    "dag_versions",
    metadata,
    id_column(),
    part_of("version_id", "versions.id"),
    required("dag_id", Text, index=True),
    required("spec_id", sa.ForeignKey("specs.id"), index=True),
    required("changed_in", Id),  # the last version of the bundle that was a change for this DAG
    sa.UniqueConstraint("version_id", "dag_id"),
)

dags = sa.Table(
    "dags",
    metadata,
    sa.Column("dag_id", Text, primary_key=True),
    required("bundle_id", sa.ForeignKey("bundles.id"), index=True),
    required("dag_version_id", sa.ForeignKey("dag_versions.id"), index=True),
    required("summary", Text),  # what a list shows, so that it need not read every spec
    required("present", sa.Boolean, default=True),  # in its bundle's current version
    required("paused", sa.Boolean),
    required("pause_number", sa.Integer, server_default="0"),  # grows with each pause
    sa.Column("chosen_dialect", sa.Integer),  # by a person, where it was only a guess
    sa.Column("loaded_at", Moment),  # when its file last was
    sa.Column("refresh_error", Text),  # why its file did not load when it was last tried
    sa.Column("next_run_at", Moment, index=True),
    sa.Column("next_logical_date", Moment),
    # Kept here, not looked up among the runs: deleting old runs must not repeat them.
    sa.Column("last_interval_start", Moment),
    sa.Column("last_interval_end", Moment),
    sa.Column("replan_at", Moment, index=True),  # when to ask its custom timetable again
    sa.Column("timetable_error", Text),  # why that gives no next run
    sa.Column("problem", Text),
    sa.Column("access_control", Text),  # that of its current version, which covers all its runs
    sa.Column("takeover", Text),  # how far its move from Airflow, or back, has come
)

timetable_plans = sa.Table(
    "timetable_plans",
    metadata,
    part_of("dag_id", "dags.dag_id", primary_key=True),
    required("dag_version_id", Id),
    required("plan", Text),
)

# Code that is loaded only to see what submitting it would change. Its bundle need not exist.
previews = sa.Table(
    "previews",
    metadata,
    id_column(),
    required("team", Text),
    required("proposal", Text),
    sa.Column("archive", sa.LargeBinary),  # until a worker has loaded it
    sa.Column("loaded", Text),  # what that worker has found
    required("asked_at", Moment, default=NOW),
)

# What workers have found by asking a DAG's code, for those who wait for it.
findings = sa.Table(
    "findings",
    metadata,
    sa.Column("key", Text, primary_key=True),
    sa.Column("finding", Text),
    required("asked_at", Moment, default=NOW),
)
