"""Reading DAGs: the list, one DAG's definition, and the runs that its schedule will start."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import deadline_troubles
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import PlannedRun
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import version_access
from orchestrator.services.context import Cluster
from orchestrator.services.dags import forecasts
from orchestrator.services.runs import reports
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.bundles.records import Dag, Version
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import runs


class DagDefinition(NamedTuple):
    """A DAG with its newest spec."""

    dag: Dag
    spec: DagSpec
    on_unpause: list[forecasts.Forecast]  # two, if a person must choose the version of Airflow


class DagOverview(NamedTuple):
    """A DAG, and perhaps one of its runs, with the code that belongs to that."""

    dag: Dag
    run: runs.Run | None
    graph: Graph  # of the run, if there is one
    version: Version  # likewise
    recent: Sequence[runs.RecentRun]
    warnings: list[LoadWarning]
    deadline_troubles: list[str]  # of the run


class DagActivity(NamedTuple):
    """What a list of DAGs shows beside each, by DAG id."""

    recent: Mapping[str, list[runs.RecentRun]]
    warnings: Mapping[str, list[LoadWarning]]


def list_dags(
    cluster: Cluster,
    caller: Principal,
    *,
    search: str = "",
    tag: str | None = None,
    bundle: str | None = None,
    team: str | None = None,
    paused: bool | None = None,
    removed: bool = False,
    may: Right = Right.READ,
) -> list[Dag]:
    """List the DAGs that the caller may read. With `removed`, also those gone from a bundle."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return [
            dag
            for dag in dag_access.as_shown(db, caller, dags.list_all(db))
            if search.lower() in dag.dag_id.lower()
            and (dag.present or removed)
            and tag in (None, *dag.summary.tags)
            and bundle in (None, dag.bundle)
            and team in (None, dag.team)
            and caller.may_on(may, dag)
            and paused in (None, dag.paused)
        ]


def _read(db: sa.Connection, caller: Principal, dag_id: str) -> Dag:
    return dag_access.as_shown(db, caller, [dag_access.require(db, caller, Right.READ, dag_id)])[0]


def lookup(cluster: Cluster, caller: Principal, dag_id: str) -> Dag | None:
    """Return a DAG, or None if the caller knows of none with this id."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = dag_access.lookup(db, caller, dag_id)
        return dag and dag_access.as_shown(db, caller, [dag])[0]


def get_activity(
    cluster: Cluster, caller: Principal, listed: Sequence[Dag], *, recent_runs: int
) -> DagActivity:
    """Read the latest runs and the load warnings of many DAGs at once."""
    caller.require(Role.VIEWER)
    one_of_each = {(dag.bundle_id, dag.kept_in): dag.dag_version_id for dag in listed}
    with cluster.database.connect() as db:
        recent = runs.recent_runs(db, [dag.dag_id for dag in listed], recent_runs)
        versions = {key: bundles.version_of_dag(db, pk) for key, pk in one_of_each.items()}
        versions = dict(
            zip(versions, version_access.shown(db, caller, versions.values()), strict=True)
        )
    warnings = {d.dag_id: _warnings_of(d, versions[d.bundle_id, d.kept_in]) for d in listed}
    return DagActivity(recent, warnings)


def get_overview(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str | None,
    *,
    or_latest: bool,
    recent_runs: int,
) -> DagOverview:
    """Read a DAG with the named run. If none is named, `or_latest` picks its latest."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = _read(db, caller, dag_id)
        run = runs.get(db, dag_id, run_id) if run_id else None
        if or_latest and run is None:
            run = next(iter(runs.find(db, FindRuns(dag_ids=(dag_id,), limit=1))), None)
        shown = (run or dag).dag_version_id
        recent = runs.recent_runs(db, [dag_id], recent_runs)[dag_id]
        graph, version = cluster.graphs.get(db, shown), bundles.version_of_dag(db, shown)
        (version,) = version_access.shown(db, caller, [version])
        missed = reports.deadline_views(db, run) if run and graph.spec.deadlines else []
    warnings = _warnings_of(dag, version)
    return DagOverview(dag, run, graph, version, recent, warnings, list(deadline_troubles(missed)))


def _warnings_of(dag: Dag, version: Version) -> list[LoadWarning]:
    return [
        warning
        for warning in version.result.warnings
        if warning.dag_id == dag.dag_id or (not warning.dag_id and warning.file == dag.summary.file)
    ]


def get_definition(cluster: Cluster, caller: Principal, dag_id: str) -> DagDefinition:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = _read(db, caller, dag_id)
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        now = current_time(db)
    return DagDefinition(dag, spec, forecasts.on_unpause(cluster, dag, spec, now))


def get_graph(cluster: Cluster, caller: Principal, dag_id: str) -> Graph:
    """Read the graph of the DAG's newest version."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return cluster.graphs.get(db, _read(db, caller, dag_id).dag_version_id)


def list_upcoming(cluster: Cluster, caller: Principal, dag_id: str, count: int) -> list[PlannedRun]:
    """List what the DAG's time schedule will start next, if it is not paused."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        dag = dags.get_present(db, dag_id)
        schedule = cluster.graphs.get(db, dag.dag_version_id).spec.schedule
        now = current_time(db)
    return forecasts.upcoming(cluster, dag, schedule, count, now)
