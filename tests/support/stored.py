"""Putting DAGs into a database without a worker to load them."""

from orchestrator.core.spec.load_report import LoadReport
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.services.bundles import activation
from orchestrator.store.bundles import bundles


def install(db, *specs, team="team", name="bundle", digest="digest"):
    bundles.put_archive(db, digest, b"")
    code = BundleCode(digest, "dags", ".", None)
    version_id = bundles.add_version(db, bundles.ensure(db, team, name), code, team)
    activation.finish_load(db, version_id, LoadReport(specs), {}, {})
    return bundles.version(db, version_id)
