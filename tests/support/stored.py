"""Putting DAGs into a database without a worker to load them."""

from alembic import command
from alembic.config import Config

from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.states import TriggeredBy
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.services.bundles import activation
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store import schema
from orchestrator.store.bundles import bundles


def migrate_to(db, revision):
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(schema.MIGRATIONS))
    command.upgrade(config, revision)


def install(db, *specs, team="team", name="bundle", digest="digest"):
    bundles.put_archive(db, digest, b"")
    code = BundleCode(digest, "dags", ".", None)
    version_id = bundles.add_version(db, bundles.ensure(db, team, name), code, team)
    activation.finish_load(db, version_id, LoadReport(specs), {}, {})
    return bundles.version(db, version_id)


def manual(run_id=None, *, by_task=False):
    """The request for a run that a person makes, or a task."""
    by = TriggeredBy.OPERATOR if by_task else TriggeredBy.REST_API
    return RunRequest(run_id=run_id, triggered_by=by, waits_while_paused=by_task)
