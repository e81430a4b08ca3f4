"""Pausing and unpausing a DAG, and choosing its version of Airflow where that was a guess."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, Conflict, Forbidden
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import Dialect, how_to_choose
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.access.audit_trail import Subject, audited
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import watchers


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
    with audited(cluster.database, caller, action, Subject(dag_id), detail) as db:
        dag = dag_access.require(db, caller, Right.PAUSE, dag_id)
        reload_id = _choose(db, caller, dag, dialect) if dialect else None
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        if not (paused or dialect or dag.chosen_dialect) and dag.awaits_choice(spec):
            raise Conflict(how_to_choose(dag_id, spec.file))
        if paused is not None:
            dags.set_paused(db, dag_id, paused)
        if paused is False and dag.takeover:  # what it says of Airflow may no longer hold
            dags.set_takeover(db, dag_id, dag.takeover.after_unpause())
        (dag,) = dag_access.as_shown(db, caller, [dags.get(db, dag_id)])
        watching = watchers.holders(db)
    if reload_id or (watching is not None and not paused):
        cluster.announce_jobs()
    if watching and paused:  # or a watcher would go on taking messages until its next look
        cluster.notify_workers(*watching)
    return Switched(dag, reload_id)


def _choose(db: sa.Connection, caller: Principal, dag: Dag, dialect: Dialect) -> int | None:
    """Settle a guess. Returns the version that loads the file as that Airflow, if it must be."""
    if not dag.dialect.guessed and dialect != dag.dialect.version:
        raise Conflict(
            f"{dag.summary.file} follows Airflow {dag.dialect.version} because "
            f"{dag.dialect.reason}. To change that, submit it with --airflow {dialect}."
        )
    if not dag.summary.dialect.guessed:
        return None
    bundles.lock(db, dag.bundle_id)  # before the DAG's row, as activation does
    in_file = (d for d in dags.list_all(db, dag.bundle_id) if d.summary.file == dag.summary.file)
    if not all(caller.may_on(Right.PAUSE, other) for other in in_file):
        raise Forbidden(f"The choice is for every DAG of {dag.summary.file}. {caller.why_not(dag)}")
    dags.choose_dialect(db, dag, dialect)
    is_loaded = dialect == dag.summary.dialect.version
    return None if is_loaded else load_requests.reload(db, dag.bundle_id, caller.name)
