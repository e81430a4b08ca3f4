"""Which DAGs a reader looks at."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import dag_access
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag

OWN_TEAMS, ALL_TEAMS = "", "*"


class Scope(NamedTuple):
    """The DAGs of some teams, of those that a caller may read."""

    dags: dict[str, Dag]
    teams: list[str] | None  # None for all
    every_team: list[str]  # that has such DAGs
    own_teams: list[str]  # those of them in which the caller has a role, unless that is all


def find(db: sa.Connection, caller: Principal, team: str) -> Scope:
    """`team` is a name, or one of the two constants. Whoever has no team with DAGs gets all."""
    caller.require(Role.VIEWER)
    readable = dag_access.as_shown(db, caller, dags.list_all(db))
    every = sorted({dag.team for dag in readable})
    own = [name for name in every if caller.belongs_to(name)]
    own = [] if own == every else own
    if team not in (OWN_TEAMS, ALL_TEAMS, *every):
        raise NotFound(f"No DAG belongs to a team {team[:60]!r}.{did_you_mean(team, every)}")
    teams = {OWN_TEAMS: own or None, ALL_TEAMS: None}.get(team, [team])
    chosen = {dag.dag_id: dag for dag in readable if teams is None or dag.team in teams}
    return Scope(chosen, teams, every, own)
