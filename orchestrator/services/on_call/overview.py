"""All that needs a look, across the DAGs of some teams."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting import causes
from orchestrator.core.runs.approvals import Approval
from orchestrator.services.bundles import bundle_queries
from orchestrator.services.cluster import health
from orchestrator.services.context import Cluster
from orchestrator.services.on_call import failure_groups, holdups, scope, slowdowns
from orchestrator.services.on_call.failure_groups import Failures, Group
from orchestrator.services.on_call.windows import open_window
from orchestrator.store.bundles.records import Dag, Version
from orchestrator.store.runs import approvals, failures
from orchestrator.store.runs.failures import TroubledRuns


class Overview(NamedTuple):
    """What has gone wrong since some time, and what is wrong now."""

    scope: scope.Scope
    since: datetime
    ended_runs: int
    unwell: dict[str, str]  # the condition of each part of the cluster that does not work
    refused: list[Version]
    dag_problems: dict[str, list[str]]  # the DAGs that have each
    failures: Failures
    failed_runs: list[TroubledRuns]  # in which no task failed in that time
    retrying: list[Group]
    holdups: list[holdups.Holdup]
    missed_deadlines: list[TroubledRuns]
    flagged: list[TroubledRuns]
    approvals: list[Approval]
    slowdowns: list[slowdowns.Slowdown]


def get(cluster: Cluster, caller: Principal, span: str, team: str) -> Overview:
    caller.require(Role.VIEWER)
    conditions, refused = (
        health.check_for_a_page(cluster),
        bundle_queries.list_failing(cluster, caller),
    )
    with cluster.database.connect() as db:
        within, (since, now) = scope.find(db, caller, team), open_window(db, span)
        dags = within.dags
        retrying = failures.retrying_tasks(db, dags, failure_groups.MOST_FAILURES)
        return Overview(
            within,
            since,
            failures.count_ended_runs(db, dags, since),
            {part: said for part, said in conditions.items() if not health.is_working(said)},
            [each for each in refused if within.teams is None or each.team in within.teams],
            _by_problem(dags.values()),
            failure_groups.read(cluster, db, within, since),
            failures.failed_by_themselves(db, dags, since),
            [Group(tasks) for tasks in causes.by_cause(retrying)],
            holdups.find(cluster, db, dags, now),
            failures.missed_deadlines(db, dags, since),
            failures.flagged(db, dags, since),
            [each for each in approvals.list_open(db) if each.dag_id in dags],
            slowdowns.find(db, dags, since, now),
        )


def _by_problem(dags: Iterable[Dag]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for dag in dags:
        if dag.present and dag.problem:
            found[dag.problem].append(dag.dag_id)
    return found
