"""How DAGs depend on each other, through assets, sensors and triggers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.rights import Right
from orchestrator.protocol.takeover import Links
from orchestrator.services.context import Cluster
from orchestrator.services.dags.asset_queries import Catalog
from orchestrator.store.bundles import dag_ties, dags
from orchestrator.store.bundles.asset_catalog import KnownAsset
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import asset_search, runs


class Node(NamedTuple):
    """A DAG, an asset or an alias. `key` is its id, its number or its name."""

    kind: Literal["dag", "asset", "alias"]
    key: str
    name: str
    is_paused: bool = False
    latest_run: runs.RecentRun | None = None
    updated_at: datetime | None = None


class Dependencies(NamedTuple):
    """Nodes by an id such as `dag:etl`, and for each edge the ways in which it ties two DAGs."""

    nodes: dict[str, Node]
    edges: dict[tuple[str, str], list[str]]


def links_of(db: sa.Connection, among: Iterable[Dag], assets: Iterable[KnownAsset]) -> list[Links]:
    """Say of each of these DAGs what ties it to others."""
    produced, consumed = defaultdict(list), defaultdict(list)
    for asset in assets:
        for dag_id in asset.producers:
            produced[dag_id].append(asset.uri)
        for dag_id in asset.consumers:
            consumed[dag_id].append(asset.uri)
    found, specs = [], dag_ties.specs(db)
    for dag in among:
        spec = specs.get(dag.dag_id)
        tasks, condition = spec.tasks if spec else (), spec and spec.schedule.assets
        aliases = {f"alias:{name}" for name in spec.asset_aliases} if spec else set()
        awaited = aliases & keys_in(condition) if condition else set()
        links = Links(
            dag.dag_id,
            dag.takeover.stage if dag.takeover else None,
            (*produced[dag.dag_id], *(aliases - awaited)),
            (*consumed[dag.dag_id], *awaited),
            tuple({task.waits_for_dag for task in tasks if task.waits_for_dag}),
            tuple({task.triggers_dag for task in tasks if task.triggers_dag}),
        )
        found.append(links)
    return found


def read(cluster: Cluster, caller: Principal) -> Dependencies:
    """Read the ties among the DAGs that the caller may read. One to any other is left out."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        readable = [d for d in dags.list_all(db) if d.present and caller.may_on(Right.READ, d)]
        catalog = Catalog(db, caller)
        assets = catalog.assets(only_active=True)
        updated = asset_search.last_updates(db, assets, catalog.sight)
        ids = {uri: f"asset:{asset.id}" for uri, asset in assets.items()}
        dag_ids = {dag.dag_id for dag in readable}
        edges: dict[tuple[str, str], list[str]] = {}
        for links in links_of(db, readable, catalog.named.values()):
            for source, target, way in _edges(links, ids, dag_ids):
                edges.setdefault((source, target), []).extend(filter(None, [way]))
        edges |= {(f"alias:{a.name}", ids[u]): [] for u in assets for a in assets[u].aliases}
        tied = {end for edge in edges for end in edge}
        latest = runs.recent_runs(db, [each for each in dag_ids if f"dag:{each}" in tied], 1)
    nodes = {
        f"dag:{d.dag_id}": Node(
            "dag", d.dag_id, d.dag_id, d.paused, next(iter(latest[d.dag_id]), None)
        )
        for d in readable
    }
    for uri, asset in assets.items():
        nodes[ids[uri]] = Node("asset", str(asset.id), asset.name, updated_at=updated.get(uri))
    for node in tied - nodes.keys():
        name = node.removeprefix("alias:")
        nodes[node] = Node("alias", name, name)
    return Dependencies(nodes, edges)


def _edges(
    links: Links, asset_ids: Mapping[str, str], dag_ids: set[str]
) -> Iterator[tuple[str, str, str]]:
    own = f"dag:{links.dag_id}"
    yield from ((own, asset_ids.get(each, each), "") for each in links.produces)
    yield from ((asset_ids.get(each, each), own, "") for each in links.consumes)
    for other in dag_ids.intersection(links.waits_for) - {links.dag_id}:
        yield f"dag:{other}", own, "sensor"
    for other in dag_ids.intersection(links.triggers) - {links.dag_id}:
        yield own, f"dag:{other}", "trigger"
