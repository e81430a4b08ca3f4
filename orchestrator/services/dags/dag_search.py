"""Searching DAGs and their versions, each with its graph."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import Forbidden, NotFound
from orchestrator.core.listing import Listed, Order, Page, Pattern, Sort, ordered
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.runs.searches import Code, RunFilter
from orchestrator.core.scheduling import timetables
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Custom, Interval
from orchestrator.core.wording import listed
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import source_code, version_access
from orchestrator.services.bundles.source_files import Withheld
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, dag_versions, dags, plans
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import pools
from orchestrator.store.runs import run_search

MISSING_POOL = "missing-pool"


class DagFilter(NamedTuple):
    """Which DAGs are meant. An empty filter lets all through."""

    dag_ids: Collection[str] = ()
    dag_id: Pattern = Pattern()
    display_name: Pattern = Pattern()
    tags: tuple[str, ...] = ()
    needs_all_tags: bool = False
    owners: tuple[str, ...] = ()  # parts of their names
    bundle: str | None = None
    paused: bool | None = None
    with_removed: bool = False
    fails_to_load: bool | None = None
    waits_for_assets: bool | None = None
    awaited_asset: str | None = None  # a part of its name or URI
    timetable_classes: tuple[str, ...] = ()
    last_run: RunFilter | None = None
    may: Right = Right.READ
    nothing: bool = False  # it asks for something that no DAG here has


class DagEntry(NamedTuple):
    """A DAG with its newest code."""

    dag: Dag
    code: Code
    loaded_at: datetime
    next_interval: Interval | None


class DagWarning(NamedTuple):
    """Something about a DAG that loads, but is likely to go wrong."""

    entry: DagEntry
    code: str
    message: str


def fails_to_load(dag: Dag) -> bool:
    return bool(dag.reload_error or dag.refresh_error or dag.kept_in)


def get(cluster: Cluster, caller: Principal, dag_id: str) -> DagEntry:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return _entries(cluster, db, [dag_access.require(db, caller, Right.READ, dag_id)])[0]


def search(
    cluster: Cluster, caller: Principal, wanted: DagFilter, order: Order, page: Page
) -> Listed[DagEntry]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        found, total = page.of(_matching(cluster, db, caller, wanted, order))
        return Listed(_entries(cluster, db, found), total)


def list_matching(cluster: Cluster, caller: Principal, wanted: DagFilter) -> list[Dag]:
    """List all that match, by their ids, without their code."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return _matching(cluster, db, caller, wanted, ())


def _matching(
    cluster: Cluster, db: sa.Connection, caller: Principal, wanted: DagFilter, order: Order
) -> list[Dag]:
    def spec_of(dag: Dag) -> DagSpec:
        return cluster.graphs.get(db, dag.dag_version_id).spec

    found = [d for d in dags.list_all(db) if caller.may_on(wanted.may, d) and _fits(d, wanted)]
    by_assets = wanted.waits_for_assets is not None or wanted.awaited_asset
    if by_assets or wanted.display_name or wanted.timetable_classes:
        found = [dag for dag in found if _spec_fits(spec_of(dag), wanted)]
    last_runs = {}
    if wanted.last_run or any(key in run_search.LastRun._fields for key, _ in order):
        last_runs = run_search.last_runs(db, wanted.last_run or RunFilter())
    if wanted.last_run:
        found = [dag for dag in found if dag.dag_id in last_runs]

    def value(dag: Dag, key: str) -> Any:
        if key == "display_name":
            return spec_of(dag).display_name or dag.dag_id
        is_of_run = key in run_search.LastRun._fields
        return getattr(last_runs.get(dag.dag_id) if is_of_run else dag, key, None)

    return ordered(found, (*order, Sort("dag_id", bool(order) and order[0].descending)), value)


def _fits(dag: Dag, wanted: DagFilter) -> bool:
    has_tags = [tag in dag.summary.tags for tag in wanted.tags]
    owners = ", ".join(dag.summary.owners).lower()
    return (
        not wanted.nothing
        and (dag.present or wanted.with_removed)
        and (not wanted.dag_ids or dag.dag_id in wanted.dag_ids)
        and wanted.dag_id.matches(dag.dag_id)
        and (all(has_tags) or (any(has_tags) and not wanted.needs_all_tags))
        and (not wanted.owners or any(owner.lower() in owners for owner in wanted.owners))
        and wanted.bundle in (None, dag.bundle)
        and wanted.paused in (None, dag.paused)
        and wanted.fails_to_load in (None, fails_to_load(dag))
    )


def _spec_fits(spec: DagSpec, wanted: DagFilter) -> bool:
    keys = keys_in(spec.schedule.assets) if spec.schedule.assets else ()
    awaited = {key.partition(":")[2] for key in keys}
    awaited |= {name for a in spec.assets if {a.name, a.uri} & awaited for name in (a.name, a.uri)}
    part = wanted.awaited_asset
    return (
        wanted.display_name.matches(spec.display_name or spec.dag_id)
        and wanted.waits_for_assets in (None, bool(keys))
        and (not part or any(part.lower() in name.lower() for name in awaited))
        and (
            not wanted.timetable_classes or spec.details.timetable_class in wanted.timetable_classes
        )
    )


def _entries(cluster: Cluster, db: sa.Connection, found: Sequence[Dag]) -> list[DagEntry]:
    codes = dag_versions.code_of(db, cluster.graphs, (dag.dag_version_id for dag in found))
    loads = dag_versions.loaded_at(db, [dag.dag_id for dag in found])
    entries = []
    for dag in found:
        code = codes[dag.dag_version_id]
        loaded_at = max(filter(None, (code.version.submitted_at, loads.get(dag.dag_id))))
        entries.append(DagEntry(dag, code, loaded_at, _next_interval(db, dag, code.graph.spec)))
    return entries


def _next_interval(db: sa.Connection, dag: Dag, spec: DagSpec) -> Interval | None:
    """The interval of the run whose dates the coordinator has stored."""
    if dag.next_run_at is None or dag.next_logical_date is None:
        return None
    if isinstance(spec.schedule.timetable, Custom):
        plan = plans.lookup(db, dag.dag_id, dag.dag_version_id)
        coming = [run.dates for run in plan.runs] if plan else []
    else:
        date = dag.next_logical_date
        coming = list(timetables.runs_between(spec.schedule, date, date))
    known = (run.interval for run in coming if run.logical_date == dag.next_logical_date)
    return next(known, Interval(dag.next_logical_date, dag.next_run_at))


def search_versions(
    cluster: Cluster,
    caller: Principal,
    dag_id: str | None,
    order: Order,
    page: Page,
    *,
    numbers: Collection[int] = (),
    bundle_names: Collection[str] = (),
) -> Listed[Code]:
    """List the versions of one DAG, or of all."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_ids = [dag_access.require(db, caller, Right.READ, dag_id).dag_id] if dag_id else []
        hidden = dag_access.hidden_ids(db, caller)
        found, total = dag_versions.search(db, dag_ids, hidden, numbers, bundle_names, order, page)
        return Listed([Code(each, cluster.graphs.get(db, each.pk)) for each in found], total)


def get_version(cluster: Cluster, caller: Principal, dag_id: str, number: int) -> Code:
    caller.require(Role.VIEWER)
    if found := search_versions(cluster, caller, dag_id, (), Page(1), numbers=[number]).items:
        return found[0]
    raise NotFound(f"DAG {dag_id!r} has no version {number}.")


def read_source(cluster: Cluster, caller: Principal, code: Code) -> str:
    """Read the file of a version that the caller has found."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        version = bundles.version_of_dag(db, code.version.pk)
    files = source_code.read(cluster, caller, version)
    file = code.graph.spec.file
    if not files.is_whole and file not in files.checksums:
        raise Forbidden(f"{file} also defines a DAG that you may not read.")
    try:
        return files.unmasked(file)
    except Withheld as reason:
        return f"# {reason}"


def list_warnings(cluster: Cluster, caller: Principal, dag_id: str | None) -> list[DagWarning]:
    """List what the load of each DAG has warned of, and the pools that it lacks."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        found = _matching(cluster, db, caller, DagFilter(), ())
        entries = _entries(cluster, db, [dag for dag in found if dag_id in (None, dag.dag_id)])
        return list(_warnings(db, caller, entries))


def _warnings(db: sa.Connection, caller: Principal, of: list[DagEntry]) -> Iterator[DagWarning]:
    known, access = pools.sizes(db), version_access.VersionAccess(db, caller)
    one_of_each = {(e.dag.bundle_id, e.dag.kept_in): e.dag.dag_version_id for e in of}
    loads = {key: access.shown(bundles.version_of_dag(db, pk)) for key, pk in one_of_each.items()}
    for entry in of:
        dag = entry.dag
        if lacking := pools.lacking(known, entry.code.graph.spec, dag.team):
            yield DagWarning(entry, MISSING_POOL, f"There is no pool {listed(lacking, 'or')}.")
        for warning in loads[dag.bundle_id, dag.kept_in].result.warnings:
            if warning.dag_id == dag.dag_id:
                yield DagWarning(entry, warning.code, warning.message)
