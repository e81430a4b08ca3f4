"""Listing backfills, with how far each has come."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.listing import Listed, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.states import RunState
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import leadership
from orchestrator.store.runs import backfills
from orchestrator.store.runs.backfills import Backfill, DateRun


class Progress(NamedTuple):
    """A backfill, and its dates counted by the state of their runs."""

    backfill: Backfill
    dag: Dag
    dag_display_name: str
    max_active_runs: int  # its own, or else the DAG's
    dates: Counter[RunState | None]  # None for those that it has no run of
    has_leader: bool  # without a coordinator, it stands still

    @property
    def runs(self) -> dict[RunState, int]:
        """The runs that it has made or repeats, counted by the states that any of them has."""
        return {state: self.dates[state] for state in RunState if self.dates[state]}

    @property
    def ended(self) -> int:
        return self.dates[RunState.SUCCESS] + self.dates[RunState.FAILED]

    @property
    def is_held(self) -> bool:
        """Whether its DAG's pause holds it. One from before it began does not count."""
        is_open = self.backfill.completed_at is None
        return is_open and self.dag.paused and self.backfill.ignores_pause != self.dag.pause_number


def list_backfills(
    cluster: Cluster,
    caller: Principal,
    dag_id: str | None,
    page: Page,
    *,
    newest_first: bool,
    only_open: bool = False,
) -> Listed[Progress]:
    """List those of one DAG, or of all that the caller may read."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        found, total = backfills.find(
            db, dag_id, hidden, page, newest_first=newest_first, only_open=only_open
        )
        return Listed(_with_progress(cluster, db, found), total)


def get_backfill(cluster: Cluster, caller: Principal, backfill_id: int) -> Progress:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return _with_progress(cluster, db, [_readable(db, caller, backfill_id)])[0]


def list_dates(
    cluster: Cluster, caller: Principal, backfill_id: int, state: RunState | None, page: Page
) -> list[DateRun]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return backfills.list_dates(db, _readable(db, caller, backfill_id).id, state, page)


def _readable(db: sa.Connection, caller: Principal, backfill_id: int) -> Backfill:
    backfill = backfills.lookup(db, backfill_id)
    if backfill is None or dag_access.lookup(db, caller, backfill.dag_id) is None:
        raise NotFound(f"There is no backfill {backfill_id}.")
    return backfill


def _with_progress(
    cluster: Cluster, db: sa.Connection, found: Sequence[Backfill]
) -> list[Progress]:
    counts = backfills.count_states(db, [each.id for each in found])
    by_id = {dag_id: dags.get(db, dag_id) for dag_id in {each.dag_id for each in found}}
    result, has_leader = [], leadership.current(db) is not None
    for backfill in found:
        dag = by_id[backfill.dag_id]
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        most = backfill.max_active_runs or spec.max_active_runs
        name = spec.display_name or dag.dag_id
        result.append(Progress(backfill, dag, name, most, counts[backfill.id], has_leader))
    return result
