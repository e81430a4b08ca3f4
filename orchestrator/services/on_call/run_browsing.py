"""Filtering and counting runs by how they went, for one DAG or for all."""

from collections import Counter
from typing import NamedTuple

from orchestrator.core.errors import BadInput
from orchestrator.core.listing import Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunState, RunType
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.on_call import scope
from orchestrator.services.on_call.windows import open_window
from orchestrator.store.runs import failures, run_lists, runs

STATES = (RunState.FAILED, run_lists.FLAGGED, RunState.RUNNING, RunState.QUEUED, RunState.SUCCESS)
_MOST_WORDS = 20


class Filter(NamedTuple):
    """What a reader has chosen. An empty text chooses all."""

    dag_id: str | None = None
    team: str = ""
    state: str = ""
    run_type: str = ""
    span: str = ""
    search: str = ""


class Browsed(NamedTuple):
    """A page of runs, the latest first."""

    runs: list[runs.Run]
    counts: Counter[str]  # by state, whichever state was chosen
    total: int
    teams: list[str]


def browse(cluster: Cluster, caller: Principal, chosen: Filter, page: Page) -> Browsed:
    caller.require(Role.VIEWER)
    for value, known in ((chosen.state, STATES), (chosen.run_type, tuple(RunType))):
        if value and value not in known:
            raise BadInput(f"{value[:60]!r} is none of {', '.join(known)}.")
    with cluster.database.connect() as db:
        if chosen.dag_id:
            dag_ids, teams = [dag_access.require(db, caller, Right.READ, chosen.dag_id).dag_id], []
        else:
            within = scope.find(db, caller, chosen.team or scope.ALL_TEAMS)
            dag_ids, teams = list(within.dags), within.every_team
        wanted = run_lists.Wanted(
            dag_ids,
            RunType(chosen.run_type) if chosen.run_type else None,
            open_window(db, chosen.span)[0] if chosen.span else None,
            chosen.search.split()[:_MOST_WORDS],
        )
        counts = run_lists.count_by_state(db, wanted)
        total = counts[chosen.state] if chosen.state else counts.total()
        return Browsed(run_lists.read(db, wanted, chosen.state, page), counts, total, teams)


def count_failed_runs(cluster: Cluster, caller: Principal, span: str) -> dict[str, int]:
    """By DAG, how many runs have failed lately."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        counts = failures.count_failed_runs(db, open_window(db, span)[0])
        hidden = dag_access.hidden_ids(db, caller)
    return {dag_id: count for dag_id, count in counts.items() if dag_id not in hidden}
