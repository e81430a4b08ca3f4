"""Putting DAGs into a database without a worker to load them."""

from alembic import command
from alembic.config import Config

from orchestrator.core import struct_json
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.states import TriggeredBy
from orchestrator.protocol.cluster.background_jobs import LoadVersion
from orchestrator.protocol.cluster.bundles import BundleCode, VersionLoaded
from orchestrator.services.bundles import activation
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store import schema
from orchestrator.store.bundles import archives, bundles
from orchestrator.store.bundles.records import Summary


def migrate_to(db, revision):
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(schema.MIGRATIONS))
    command.upgrade(config, revision)


def install(db, *specs, team="team", name="bundle", digest="digest", read=None):
    archives.put_whole(db, digest, b"")
    code = BundleCode(digest, "dags", ".", None)
    version_id = bundles.add_version(db, bundles.ensure(db, team, name), code, team)
    activation.finish_load(
        db, LoadVersion(version_id), VersionLoaded(LoadReport(specs), {}, read or {})
    )
    return bundles.version(db, version_id)


def install_up_to_0018(db, *specs, archive=b""):
    """Stores a bundle in a database of such a schema, with nothing optional in its summaries."""

    def insert(table, **row):
        query = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})"
        return db.exec_driver_sql(f"{query} RETURNING *", tuple(row.values())).first()

    insert("archives", digest="whole", data=archive)
    bundle_id = insert("bundles", owner="team", name="bundle").id
    code = {"digest": "whole", "root": "dags", "target": ".", "state": "accepted"}
    found = dict.fromkeys(("result", "libraries", "variables_read"), "{}")
    by = {"submitted_by": "team", "submitted_at": "2026-01-01Z"}
    version_id = insert("versions", bundle_id=bundle_id, number=1, **code, **found, **by).id
    db.exec_driver_sql("UPDATE bundles SET version_id = %s", (version_id,))
    for spec in specs:
        text = struct_json.encode(spec).decode()
        pk = insert("dag_versions", version_id=version_id, dag_id=spec.dag_id, spec=text).id
        summary = struct_json.encode(Summary(spec.file, "", None, (), (), spec.dialect)).decode()
        state = {"summary": summary, "present": True, "paused": True}
        insert("dags", dag_id=spec.dag_id, bundle_id=bundle_id, dag_version_id=pk, **state)


def manual(run_id=None, *, by_task=False):
    """The request for a run that a person makes, or a task."""
    by = TriggeredBy.OPERATOR if by_task else TriggeredBy.REST_API
    return RunRequest(run_id=run_id, triggered_by=by, waits_while_paused=by_task)
