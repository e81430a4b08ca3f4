"""Searching the runs that a caller may read."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.listing import Cursor, Order, Page, Window
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.runs.searches import Code, RunFilter
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunState
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import dag_versions
from orchestrator.store.runs import run_search, runs


class RunEntry(NamedTuple):
    """A run with its code."""

    run: runs.Run
    code: Code


def entries(cluster: Cluster, db: sa.Connection, found: Sequence[runs.Run]) -> list[RunEntry]:
    codes = dag_versions.code_of(db, cluster.graphs, (run.dag_version_id for run in found))
    return [RunEntry(run, codes[run.dag_version_id]) for run in found]


def get(cluster: Cluster, caller: Principal, dag_id: str, run_id: str) -> RunEntry:
    """Find a run by its id alone."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        return entries(cluster, db, [runs.get(db, dag_id, run_id)])[0]


def with_code(cluster: Cluster, caller: Principal, run: runs.Run) -> RunEntry:
    """Add its code to a run that the caller has been handed."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return entries(cluster, db, [run])[0]


def search(
    cluster: Cluster, caller: Principal, wanted: RunFilter, order: Order, page: Page | Cursor
) -> Window[RunEntry]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        items, *rest = run_search.search(db, wanted, dag_access.hidden_ids(db, caller), order, page)
        return Window._make((entries(cluster, db, items), *rest))


def count_states(
    cluster: Cluster, caller: Principal, wanted: RunFilter
) -> dict[str, Counter[RunState]]:
    """For each DAG that has any, count the runs in each state."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return run_search.count_states(db, wanted, dag_access.hidden_ids(db, caller))
