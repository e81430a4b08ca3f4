"""Reading runs: one by its name, a DAG's list of them, and the states of their tasks."""

from collections.abc import Collection
from functools import partial
from typing import Literal, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.json_views import RunView
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import parse_moment
from orchestrator.core.wording import listed
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import reports
from orchestrator.store.runs import instances, runs, xcoms


class RunHistory(NamedTuple):
    """A page of a DAG's runs, latest first."""

    runs: list[runs.Run]
    has_more: bool


def find_run(db: sa.Connection, caller: Principal, dag_id: str, run_id: str) -> runs.Run:
    """Find a run that the caller may read, by its id, or else by its logical date."""
    caller.require(Role.VIEWER)
    dag_access.require(db, caller, Right.READ, dag_id)
    if run := runs.lookup(db, dag_id, run_id):
        return run
    try:
        wanted = FindRuns(dag_ids=(dag_id,), logical_dates=(parse_moment(run_id),))
    except BadInput:
        return runs.get(db, dag_id, run_id)
    if len(found := runs.find(db, wanted)) > 1:
        ids = listed([run.info.run_id for run in found], "or")
        raise Conflict(f"Several runs have that logical date. Name one: {ids}.")
    return found[0] if found else runs.get(db, dag_id, run_id)


def get_run(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    detail: Literal["run", "tasks", "values"],
) -> RunView:
    """Report on a run: alone, with its tasks, or with their return values too.

    In place of a large value is a function that reads it as JSON, so that one is held at a time.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        run = find_run(db, caller, dag_id, run_id)
        if detail == "run":
            return reports.run_summary(run)
        return reports.run_report(
            db,
            run,
            return_values=detail == "values",
            for_large=lambda instance_id: partial(_return_value_as_json, cluster, instance_id),
        )


def _return_value_as_json(cluster: Cluster, instance_id: int) -> str:
    with cluster.database.connect() as db:
        text = xcoms.return_value(db, instance_id)
    return xcom_codec.to_plain_json(text or "null")  # it may have been cleared meanwhile


def list_runs(cluster: Cluster, caller: Principal, wanted: FindRuns, offset: int) -> list[RunView]:
    """List runs without their tasks, the latest first. Each DAG named must exist."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        for dag_id in wanted.dag_ids:
            dag_access.require(db, caller, Right.READ, dag_id)
        hidden = () if wanted.dag_ids else dag_access.hidden_ids(db, caller)
        return [reports.run_summary(run) for run in runs.find(db, wanted, offset, hidden=hidden)]


def get_history(
    cluster: Cluster, caller: Principal, dag_id: str, *, limit: int, offset: int
) -> RunHistory:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        found = runs.find(db, FindRuns(dag_ids=(dag_id,), limit=limit + 1), offset)
    return RunHistory(found[:limit], len(found) > limit)


def tasks_ever_in(cluster: Cluster, caller: Principal, history: RunHistory) -> dict[str, TaskSpec]:
    """Every task that the code of any of these runs has, as the newest such code defines it.

    Runs that Airflow made may have further tasks, of which only the id is known.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        adopted = instances.task_ids(db, [run.pk for run in history.runs if run.adopted_from])
        return {task_id: TaskSpec(task_id=task_id, operator="") for task_id in adopted} | {
            task_id: task
            for dag_version_id in sorted({run.dag_version_id for run in history.runs})
            for task_id, task in cluster.graphs.get(db, dag_version_id).tasks.items()
        }


def count_task_states(
    cluster: Cluster, caller: Principal, run_pks: Collection[int]
) -> dict[int, instances.StateCounts]:
    """For each run and each of its tasks, count the instances in each state."""
    caller.require(Role.VIEWER)
    if not run_pks:
        return {}
    with cluster.database.connect() as db:
        return instances.task_states(db, run_pks)
