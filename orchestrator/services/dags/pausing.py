"""Pausing and unpausing a DAG, and choosing its version of Airflow where that was a guess."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import Dialect, how_to_choose
from orchestrator.services.access.audit_trail import audited
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.bundles.records import Dag


class Switched(NamedTuple):
    """A DAG after the change."""

    dag: Dag
    reload_id: int | None  # the version that loads its file as the chosen Airflow, if it must be


def switch(
    cluster: Cluster, caller: Principal, dag_id: str, paused: bool | None, dialect: Dialect | None
) -> Switched:
    """Pause or unpause a DAG, choose its version of Airflow, or both.

    Where the version is a guess that would pick the dates of its runs, unpausing needs `dialect`.
    """
    caller.require(Role.OPERATOR)
    if paused is None and dialect is None:
        raise BadInput("Give `paused`, `airflow` or both.")
    action = {True: "pause", False: "unpause", None: "choose version"}[paused]
    detail = f"as Airflow {dialect}" if dialect else None
    with audited(cluster.database, caller, action, dag_id, detail) as db:
        dag = dags.get(db, dag_id)
        reload_id = _choose(db, dag, dialect, caller.name) if dialect else None
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        if not (paused or dialect or dag.chosen_dialect) and dag.awaits_choice(spec):
            raise Conflict(how_to_choose(dag_id, spec.file))
        if paused is not None:
            dags.set_paused(db, dag_id, paused)
        dag = dags.get(db, dag_id)
    if reload_id:
        cluster.announce_jobs()
    return Switched(dag, reload_id)


def _choose(db: sa.Connection, dag: Dag, dialect: Dialect, actor: str) -> int | None:
    """Settle a guess. Returns the version that loads the file as that Airflow, if it must be."""
    if not dag.dialect.guessed and dialect != dag.dialect.version:
        raise Conflict(
            f"{dag.summary.file} follows Airflow {dag.dialect.version} because "
            f"{dag.dialect.reason}. To change that, submit it with --airflow {dialect}."
        )
    if not dag.summary.dialect.guessed:
        return None
    bundles.lock(db, dag.bundle_id)  # before the DAG's row, as activation does
    dags.choose_dialect(db, dag, dialect)
    is_loaded = dialect == dag.summary.dialect.version
    return None if is_loaded else load_requests.reload(db, dag.bundle_id, actor)
