"""Queues the jobs that tell listeners of new assets, and of updates that no task has made."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from orchestrator.core.records import AssetEvent, AssetUpdate
from orchestrator.core.spec.dag import DagSpec
from orchestrator.protocol.cluster.background_jobs import TellOfAssets
from orchestrator.protocol.listeners import CHANGED_HOOKS, CREATED_HOOKS, AssetNews
from orchestrator.store.bundles import asset_catalog, dags
from orchestrator.store.cluster import jobs, workers


def new_assets(db: sa.Connection, specs: Iterable[DagSpec]) -> dict[str, AssetNews]:
    """By the id of the first of these DAGs to name them, the assets that no current DAG names.

    It is empty unless someone listens for that.
    """
    heard = [s for s in specs if s.assets and not CREATED_HOOKS.isdisjoint(s.listener_hooks)]
    known = {asset.uri for asset in asset_catalog.list_all(db)} if heard else set()
    found = {}
    for spec in heard:
        if new := tuple(AssetUpdate(a.name, a.uri) for a in spec.assets if a.uri not in known):
            found[spec.dag_id] = AssetNews(created=new)
            known.update(asset.uri for asset in new)
    return found


def tell(db: sa.Connection, news: Mapping[str, AssetNews]) -> None:
    for dag_id, each in news.items():
        jobs.add(db, TellOfAssets(dag_id, dags.get(db, dag_id).dag_version_id, each))


def tell_of_update(db: sa.Connection, event: AssetEvent, dag_ids: Iterable[str]) -> None:
    """Tell once of an update from outside or a watcher, with the code of one of these DAGs."""
    of_workers = {hook for worker in workers.list_all(db) for hook in worker.listener_hooks}
    able = [dags.get(db, dag_id) for dag_id in sorted(dag_ids)]
    able = [dag for dag in able if event.team in (None, dag.team)]  # who may see its secrets
    own = (d for d in able if CHANGED_HOOKS & set(dags.spec(db, d.dag_version_id).listener_hooks))
    if dag := next(own, able[0] if able and CHANGED_HOOKS & of_workers else None):
        tell(db, {dag.dag_id: AssetNews(changed=(event.update,))})
