"""Changing a bundle: submitting code, rolling it back, reloading it, and handing it over.

Submitting, rolling back and reloading each add a version, and return it while it is still
`loading`. A worker then loads it, and `activation` decides what becomes of it.
"""

import hashlib
from dataclasses import dataclass
from pathlib import PurePosixPath

import sqlalchemy as sa

from orchestrator.bundle import unpack
from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import VersionState
from orchestrator.core.validation import check_name
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.services.access import dag_access
from orchestrator.services.access.audit_trail import Subject, audited
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import archives, bundles, dags
from orchestrator.store.bundles.records import Dag, Version
from orchestrator.store.runs import triggers
from orchestrator.store.secrets import variables


@dataclass
class Options:
    """How an upload is to be loaded and taken."""

    root: str  # the folder in it that imports start from
    target: str = "."  # what is loaded, in that folder
    airflow: Dialect | None = None
    upgrade: bool = False  # its requirements are resolved afresh
    paused: bool = False  # new DAGs start paused, until the next submission
    keep_going: bool = False  # the DAGs of files that do not load stay as they are


def check_submitter(caller: Principal, team: str | None, name: str) -> str:
    """Refuse a submission that needs no look at its upload. Returns the team that it is for."""
    caller.require(Role.OPERATOR)
    owner = caller.acting_for(team and check_name("team", team))
    check_name("bundle name", name)
    return owner


def code_of(archive: bytes, options: Options) -> BundleCode:
    """Describe an upload. Raises BadInput unless it is a sound zip file that holds the target."""
    root, target = options.root, options.target
    wanted = unpack.check_path(root) / (
        PurePosixPath() if target == "." else unpack.check_path(target)
    )
    if wanted not in unpack.inspect(archive):
        raise BadInput(f"The bundle holds no {str(wanted)!r}.")
    return BundleCode(hashlib.sha256(archive).hexdigest(), root, target, options.airflow)


def submit(
    cluster: Cluster,
    caller: Principal,
    name: str,
    archive: bytes,
    team: str | None,
    options: Options,
) -> Version:
    """Store a zip file as the bundle's next version."""
    owner = check_submitter(caller, team, name)
    code = code_of(archive, options)
    upload = archives.Upload(code.digest, archive)
    with cluster.database.connect() as db:
        upload.new_chunks(db)
    with audited(cluster.database, caller, "submit", f"{owner}/{name}", code.digest[:12]) as db:
        archives.put(db, upload)
        bundle_id = bundles.ensure(db, owner, name)
        version_id = load_requests.submit(
            db, bundle_id, code, caller.name, upgrade=options.upgrade, keep_going=options.keep_going
        )
        bundles.set_pauses_new_dags(db, bundle_id, options.paused)
    return _announce(cluster, version_id)


def roll_back(cluster: Cluster, caller: Principal, dag_id: str, number: int | None) -> Version:
    """Submit an earlier version of the DAG's whole bundle again: by default the one before."""
    caller.require(Role.OPERATOR)
    detail = f"to {number or 'the version before'}"
    with audited(cluster.database, caller, "rollback", Subject(dag_id), detail) as db:
        dag = dag_access.require(db, caller, Right.MANAGE, dag_id)
        bundles.lock(db, dag.bundle_id)  # so that `db clean` leaves the version
        chosen = _rollback_target(db, dag, number)
        version_id = load_requests.submit(
            db, dag.bundle_id, chosen.code, caller.name, rollback_to=chosen.id
        )
    return _announce(cluster, version_id)


def _rollback_target(db: sa.Connection, dag: Dag, number: int | None) -> Version:
    accepted = [v for v in bundles.history(db, dag.bundle_id) if v.state is VersionState.ACCEPTED]
    if number is None:
        chosen = _version_before([v for v in accepted if not v.result.is_of_kept_dags])
    else:
        chosen = next((v for v in accepted if v.number == number), None)
    if chosen is None:
        wanted = "earlier version" if number is None else f"accepted version {number}"
        hint = "`dags versions` lists them, and --to names one."
        raise NotFound(f"The bundle {dag.bundle!r} has no {wanted}. {hint}")
    return chosen


def _version_before(accepted: list[Version]) -> Version | None:
    """The one from before the current code was submitted, so two rollbacks go two steps back."""
    if not accepted:
        return None
    by_id, origin = {version.id: version for version in accepted}, accepted[0]
    while earlier := by_id.get(origin.rollback_to or origin.reload_of or 0):
        origin = earlier
    first = origin.rollback_to or origin.reload_of or origin.id  # `db clean` may have deleted it
    return next((v for v in accepted if v.id < first and v.code != origin.code), None)


def reload(cluster: Cluster, caller: Principal, dag_id: str) -> Version:
    """Load the DAG's bundle again, for files whose graph depends on something outside them."""
    caller.require(Role.OPERATOR)
    with audited(cluster.database, caller, "reload", Subject(dag_id)) as db:
        dag = dag_access.require(db, caller, Right.MANAGE, dag_id)
        version_id = load_requests.reload(db, dag.bundle_id, caller.name)
    return _announce(cluster, version_id)


def _announce(cluster: Cluster, version_id: int) -> Version:
    """Tell the workers that there is a version to load, and return it."""
    cluster.announce_jobs()
    with cluster.database.connect() as db:
        return bundles.version(db, version_id)


def transfer_dag(cluster: Cluster, caller: Principal, dag_id: str, team: str, bundle: str) -> None:
    """Give a DAG id, with its runs, to another bundle."""
    caller.require(Role.ADMIN)
    team, bundle = check_name("team", team), check_name("bundle name", bundle)
    with audited(
        cluster.database, caller, "transfer", Subject(dag_id), f"to {team}/{bundle}"
    ) as db:
        bundles.lock_all(db)
        dags.get(db, dag_id)
        dags.transfer(db, dag_id, bundles.ensure(db, team, bundle))
        triggers.free_transferred(db)


def transfer_bundle(cluster: Cluster, caller: Principal, team: str, name: str, to: str) -> None:
    """Give a bundle to another team. It is loaded again if it would read other Variables there."""
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "transfer", f"{team}/{name}", f"to {to}") as db:
        bundles.lock_all(db)
        bundle = bundles.get(db, team, name)
        bundles.transfer(db, bundle, check_name("team", to))
        triggers.free_transferred(db)
        load_requests.hold_variables(db)
        current = bundles.current_version(db, bundle.id)
        read = current.variables_read if current else {}
        if variables.revisions(db, read, team) != variables.revisions(db, read, to):
            load_requests.reload(db, bundle.id, caller.name)
    cluster.announce_jobs()
