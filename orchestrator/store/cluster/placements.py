"""What teams have of their own, which decides where the tasks of their DAGs go."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from orchestrator.core.scheduling.placement import Placement
from orchestrator.store.cluster import pools
from orchestrator.store.db.tables.access import tokens
from orchestrator.store.db.tables.code import bundles, dags
from orchestrator.store.runs import teams

_WITH_WORKERS = sa.select(tokens.c.team).where(teams.IS_TEAM_WORKER_TOKEN).distinct()
_TEAMS = (
    sa.select(dags.c.dag_id, bundles.c.owner)
    .join_from(dags, bundles)
    .where(dags.c.dag_id.in_(sa.bindparam("dag_ids", expanding=True)))
)


def teams_with_workers(db: sa.Connection) -> set[str]:
    return set(db.scalars(_WITH_WORKERS))


def count_tokens(db: sa.Connection) -> dict[str | None, int]:
    """By team, the tokens that keep its tasks off the shared workers."""
    query = sa.select(tokens.c.team, sa.func.count()).where(teams.IS_TEAM_WORKER_TOKEN)
    return dict(db.execute(query.group_by(tokens.c.team)).all())


def worker_team(db: sa.Connection, team: str) -> str | None:
    """The team of the workers that do this team's work: itself, or None for the shared ones."""
    return team if team in teams_with_workers(db) else None


def by_team(db: sa.Connection) -> dict[str, Placement]:
    """The placement of each team that has workers or pools of its own."""
    with_workers, own_pools = teams_with_workers(db), defaultdict(set)
    for pool in pools.list_all(db):
        if pool.team:
            own_pools[pool.team].add(pool.name)
    return {
        team: Placement(team, team in with_workers, frozenset(own_pools[team]))
        for team in {*with_workers, *own_pools}
    }


def teams_of(db: sa.Connection, dag_ids: Collection[str]) -> dict[str, str]:
    """The team of each of these DAGs."""
    return dict(db.execute(_TEAMS, {"dag_ids": list(dag_ids)}).all()) if dag_ids else {}


def by_dag(
    db: sa.Connection, of_teams: Mapping[str, Placement], dag_ids: Collection[str]
) -> dict[str, Placement]:
    """The placement of each of these DAGs whose team is among `of_teams`."""
    owners = teams_of(db, dag_ids) if of_teams else {}
    return {dag_id: of_teams[team] for dag_id, team in owners.items() if team in of_teams}
