"""DAGs: listing, pausing and deleting."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from orchestrator.core.reporting.json_views import iso
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.rights import Right
from orchestrator.services.dags import dag_queries, deleting, pausing
from orchestrator.store.bundles.records import Dag
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.drawing import exports
from orchestrator.web.drawing.folding import fold
from orchestrator.web.json_bodies import Body

router = APIRouter(prefix="/dags", tags=["DAGs"])


class DagView(TypedDict):
    dag_id: str
    paused: bool
    present: bool
    schedule: str
    next_run: str | None
    next_logical_date: str | None
    bundle: str
    team: str
    version: int
    file: str
    airflow: int
    airflow_reason: str
    airflow_guessed: bool
    description: str | None
    tags: Sequence[str]
    owners: Sequence[str]
    problem: str | None


class TaskDefinition(TypedDict):
    operator: str
    upstream: Sequence[str]
    trigger_rule: str
    retries: int
    queue: str
    pool: str


class Reading(TypedDict):
    """What unpausing would start at once, as one version of Airflow reads the file."""

    airflow: int
    runs_due: int
    more: bool
    first_logical_date: str | None
    first_run_at: str | None
    unknown: str | None  # why a custom timetable's runs cannot be told


class DagDetail(DagView):
    tasks: dict[str, TaskDefinition]
    on_unpause: list[Reading]


def _view(dag: Dag) -> DagView:
    summary = dag.summary
    return {
        "dag_id": dag.dag_id,
        "paused": dag.paused,
        "present": dag.present,
        "schedule": summary.schedule,
        "next_run": iso(dag.next_run_at),
        "next_logical_date": iso(dag.next_logical_date),
        "bundle": dag.bundle,
        "team": dag.team,
        "version": dag.version,
        "file": summary.file,
        "airflow": dag.dialect.version,
        "airflow_reason": dag.dialect.reason,
        "airflow_guessed": dag.dialect.guessed,
        "description": summary.description,
        "tags": summary.tags,
        "owners": summary.owners,
        "problem": dag.problem,
    }


@router.get("")
def list_dags(
    cluster: ClusterDep,
    caller: Viewer,
    paging: PagingDep,
    search: str = "",
    tag: str | None = None,
    bundle: str | None = None,
    team: str | None = None,
    paused: bool | None = None,
    removed: bool = False,
    may: Right = Right.READ,
) -> list[DagView]:
    """Lists the DAGs over which the caller has the right `may`.

    With `removed`, also those that their bundle no longer holds.
    """
    found = dag_queries.list_dags(
        cluster,
        caller,
        search=search,
        tag=tag,
        bundle=bundle,
        team=team,
        paused=paused,
        removed=removed,
        may=may,
    )
    return [_view(dag) for dag in paging.of(found)]


@router.get("/{dag_id}")
def show_dag(cluster: ClusterDep, caller: Viewer, dag_id: str) -> DagDetail:
    """Returns a DAG with its tasks, and what unpausing it would start.

    `on_unpause` has a second reading if a person must choose the Airflow version.
    """
    dag, spec, forecasts = dag_queries.get_definition(cluster, caller, dag_id)
    readings: list[Reading] = [
        {
            "airflow": dialect,
            "runs_due": runs_due,
            "more": more,
            "first_logical_date": iso(first.logical_date) if first else None,
            "first_run_at": iso(first.run_after) if first else None,
            "unknown": unknown,
        }
        for dialect, runs_due, more, first, unknown in forecasts
    ]
    tasks: dict[str, TaskDefinition] = {
        task.task_id: {
            "operator": task.operator,
            "upstream": sorted(task.upstream),
            "trigger_rule": task.trigger_rule,
            "retries": task.retry.retries,
            "queue": task.queue,
            "pool": task.pool,
        }
        for task in spec.tasks
    }
    return {**_view(dag), "tasks": tasks, "on_unpause": readings}


class UpcomingRun(TypedDict):
    logical_date: str
    run_at: str


@router.get("/{dag_id}/upcoming")
def upcoming_runs(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    count: Annotated[int, Query(ge=1, le=1000)] = 1,
) -> list[UpcomingRun]:
    """Lists the runs that the time schedule will start next, if the DAG is not paused."""
    plans = dag_queries.list_upcoming(cluster, caller, dag_id, count)
    return [{"logical_date": iso(p.logical_date), "run_at": iso(p.run_after)} for p in plans]


_DRAWINGS = {
    "svg": (exports.as_svg, "image/svg+xml"),
    "dot": (exports.as_dot, "text/vnd.graphviz"),
    "mermaid": (exports.as_mermaid, "text/plain"),
}


@router.get("/{dag_id}/graph", response_class=Response)
def draw_dag(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    format: Literal["svg", "dot", "mermaid"] = "svg",
) -> Response:
    """Draws the graph of a DAG's newest version, with every group open."""
    graph = dag_queries.get_graph(cluster, caller, dag_id)
    draw, media_type = _DRAWINGS[format]
    folded = fold(graph, [group.group_id for group in graph.spec.groups])
    return Response(draw(folded), media_type=media_type)


class PauseSwitch(Body):
    paused: bool | None = None
    airflow: Dialect | None = None


class SwitchedDag(DagView):
    submission: int | None


@router.patch("/{dag_id}")
def pause_or_unpause(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: PauseSwitch
) -> SwitchedDag:
    """Pauses or unpauses a DAG. A pause lets running tasks finish, and starts nothing else.

    Where the version of Airflow is a guess that picks the dates, unpausing needs `airflow`. If that
    is not the version that was guessed, the schedule starts once `submission` has loaded.
    """
    dag, reload_id = pausing.switch(cluster, caller, dag_id, body.paused, body.airflow)
    return {**_view(dag), "submission": reload_id}


@router.delete("/{dag_id}", status_code=204)
def delete_dag(cluster: ClusterDep, caller: DagOperator, dag_id: str) -> None:
    """Deletes a DAG with its runs and logs. If it is submitted again, it returns as a new DAG."""
    deleting.delete_dag(cluster.database, caller, dag_id)
