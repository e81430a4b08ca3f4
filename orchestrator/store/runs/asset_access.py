"""Keeping one team's update of an asset from another team's DAG, as `AssetAccessControl` asks."""

import json
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.core.records import AssetEvent
from orchestrator.store.db.tables.code import dag_versions, dags, specs
from orchestrator.store.runs import teams

_TEAM = teams.of_bundle(dags.c.bundle_id)


def barred(
    db: sa.Connection,
    event: AssetEvent,
    consumer_teams: Collection[str] | None,
    consumers: Collection[str],
) -> set[str]:
    """The DAGs among `consumers` that the update must not reach.

    An update through the API has no team: its caller's rights decide which DAGs it reaches.
    """
    if not consumers or not (event.source or event.team):
        return set()
    producer = dags.alias()
    of_source = sa.select(teams.of_bundle(producer.c.bundle_id)).where(
        producer.c.dag_id == (event.source and event.source.dag_id)
    )
    source = of_source.scalar_subquery() if event.source else sa.literal(event.team)
    spec = specs.c.spec
    if_choosy = sa.case((spec.contains('"producer_teams"'), spec), else_="{}")
    rows = db.execute(
        sa.select(dags.c.dag_id, _TEAM, source, if_choosy)
        .join(dag_versions, dag_versions.c.id == dags.c.dag_version_id)
        .join(specs, specs.c.id == dag_versions.c.spec_id)
        .where(dags.c.dag_id.in_(consumers), source != _TEAM)
    )
    return {
        dag_id
        for dag_id, team, source_team, text in rows
        if (consumer_teams is not None and team not in consumer_teams)
        or not _accepts(json.loads(text), event.update.uri, source_team)
    }


def _accepts(spec: dict[str, Any], uri: str, team: str | None) -> bool:
    mentions = (asset for asset in spec.get("assets", ()) if asset["uri"] == uri)
    return all(team in asset.get("producer_teams", [team]) for asset in mentions)
