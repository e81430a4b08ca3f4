"""Which version of a DAG's code to show, and which to compare it with."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import version_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, code_history
from orchestrator.store.bundles.code_history import Edition, Ran
from orchestrator.store.bundles.records import Version
from orchestrator.store.runs import runs

_MOST_OFFERED = 200


class Baseline(NamedTuple):
    """The version that another is compared with."""

    pk: int
    run_id: str | None = None  # the last run that ran it, if it was picked for that
    is_previous_run: bool = False


class Choice(NamedTuple):
    """A version of a DAG, what it is compared with, and the versions that could be chosen."""

    pk: int
    version: Version
    spec: DagSpec
    baseline: Baseline | None
    offered: list[Edition]
    ran: list[Ran]  # in the run, if there is one


def choose(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str | None,
    number: int | None,
    since: int | None,
) -> Choice:
    """Find the version with this number, or else the run's, or else the newest.

    Unless `since` names another, it is compared with the last other code that a run has run.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.READ, dag_id)
        run = runs.get(db, dag_id, run_id) if run_id else None
        pk = (run or dag).dag_version_id
        bundle_id = bundles.version_of_dag(db, pk).bundle_id
        offered = code_history.newest(db, dag_id, bundle_id, _MOST_OFFERED)
        if number is not None:
            pk = _numbered(db, dag_id, bundle_id, number).pk
        (version,) = version_access.shown(db, caller, [bundles.version_of_dag(db, pk)])
        if since is None:
            baseline = _last_other_code(db, dag_id, version, run and run.pk)
        else:
            baseline = Baseline(_numbered(db, dag_id, bundle_id, since).pk)
        ran = code_history.ran_in(db, run.pk) if run else []
        return Choice(pk, version, cluster.graphs.get(db, pk).spec, baseline, offered, ran)


def _numbered(db: sa.Connection, dag_id: str, bundle_id: int, number: int) -> Edition:
    if found := code_history.numbered(db, dag_id, bundle_id, number):
        return found
    raise NotFound(f"DAG {dag_id!r} has no version {number}.")


def _last_other_code(
    db: sa.Connection, dag_id: str, version: Version, run_pk: int | None
) -> Baseline | None:
    if ran := code_history.last_run(db, dag_id, run_pk, other_than=version):
        is_previous = ran == code_history.last_run(db, dag_id, run_pk)
        return Baseline(ran.pk_of_version, ran.run_id, is_previous)
    earlier = code_history.other_code_before(db, dag_id, version)
    return earlier and Baseline(earlier.pk)
