"""DAGs: listing, pausing, backfilling and deleting."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.inputs import parse_moment
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec.dag import Dialect, how_to_choose
from orchestrator.core.spec.schedule import Schedule
from orchestrator.protocol.transport import JOBS
from orchestrator.services.bundles import load_requests
from orchestrator.services.runs import triggering
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import runs
from orchestrator.web.dependencies import Body, Cluster, Operator, Paging, Viewer, require_team
from orchestrator.web.drawing import exports
from orchestrator.web.drawing.folding import fold

router = APIRouter(prefix="/dags", tags=["DAGs"])

_MOST_COUNTED = 10_000
_RUNS_PER_DELETE = 20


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


class DagDetail(DagView):
    tasks: dict[str, TaskDefinition]
    on_unpause: list[Reading]


def dag_view(dag: dags.Dag) -> DagView:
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
    cluster: Cluster,
    _: Viewer,
    page: Paging,
    search: str = "",
    tag: str | None = None,
    bundle: str | None = None,
    team: str | None = None,
    paused: bool | None = None,
    removed: bool = False,
) -> list[DagView]:
    """With `removed`, also those that their bundle no longer holds."""
    with cluster.database.connect() as db:
        found = [
            dag
            for dag in dags.list_all(db)
            if search.lower() in dag.dag_id.lower()
            and (dag.present or removed)
            and tag in (None, *dag.summary.tags)
            and bundle in (None, dag.bundle)
            and team in (None, dag.team)
            and paused in (None, dag.paused)
        ]
    return [dag_view(dag) for dag in page.of(found)]


@router.get("/{dag_id}")
def show_dag(cluster: Cluster, _: Viewer, dag_id: str) -> DagDetail:
    """`on_unpause` has a second reading if a person must choose the Airflow version."""
    with cluster.database.connect() as db:
        dag = dags.get(db, dag_id)
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        now = current_time(db)

    def read(schedule: Schedule, dialect: Dialect) -> Reading:
        plan = timetables.next_run(schedule, dag.last_interval, now)
        due = timetables.count_due(schedule, dag.last_interval, now, _MOST_COUNTED + 1)
        return {
            "airflow": dialect,
            "runs_due": min(due, _MOST_COUNTED),
            "more": due > _MOST_COUNTED,
            "first_logical_date": iso(plan.logical_date) if plan else None,
            "first_run_at": iso(plan.run_after) if plan else None,
        }

    readings = [read(spec.schedule, spec.dialect.version)]
    if spec.other_schedule is not None and dag.awaits_choice(spec):
        (other,) = set(Dialect) - {spec.dialect.version}
        readings.append(read(spec.other_schedule, other))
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
    return {**dag_view(dag), "tasks": tasks, "on_unpause": readings}


class UpcomingRun(TypedDict):
    logical_date: str
    run_at: str


@router.get("/{dag_id}/upcoming")
def upcoming_runs(
    cluster: Cluster, _: Viewer, dag_id: str, count: Annotated[int, Query(ge=1, le=1000)] = 1
) -> list[UpcomingRun]:
    """What the time schedule will start next, if the DAG is not paused."""
    with cluster.database.connect() as db:
        dag = dags.get_present(db, dag_id)
        schedule = cluster.graphs.get(db, dag.dag_version_id).spec.schedule
        now = current_time(db)
    plans = islice(timetables.runs_after(schedule, dag.last_interval, now), count)
    return [{"logical_date": iso(p.logical_date), "run_at": iso(p.run_after)} for p in plans]


_DRAWINGS = {
    "svg": (exports.as_svg, "image/svg+xml"),
    "dot": (exports.as_dot, "text/vnd.graphviz"),
    "mermaid": (exports.as_mermaid, "text/plain"),
}


@router.get("/{dag_id}/graph", response_class=Response)
def draw_dag(
    cluster: Cluster, _: Viewer, dag_id: str, format: Literal["svg", "dot", "mermaid"] = "svg"
) -> Response:
    """The graph of its newest version, with every group open."""
    with cluster.database.connect() as db:
        graph = cluster.graphs.get(db, dags.get(db, dag_id).dag_version_id)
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
    cluster: Cluster, caller: Operator, dag_id: str, body: PauseSwitch
) -> SwitchedDag:
    """Pausing lets running tasks finish, and starts no other task and no run.

    Where the version of Airflow is a guess that picks the dates, unpausing needs `airflow`. If that
    is not the version that was guessed, the schedule starts once `submission` has loaded.
    """
    detail = f"as Airflow {body.airflow}" if body.airflow else None
    if body.paused is None and body.airflow is None:
        raise BadInput("Give `paused`, `airflow` or both.")
    action = {True: "pause", False: "unpause", None: "choose version"}[body.paused]
    with cluster.change(caller, action, dag_id, detail) as db:
        dag = dags.get(db, dag_id)
        submission = _choose(db, dag, body.airflow, caller.name) if body.airflow else None
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        if not (body.paused or body.airflow or dag.chosen_dialect) and dag.awaits_choice(spec):
            raise Conflict(how_to_choose(dag_id, spec.file))
        if body.paused is not None:
            dags.set_paused(db, dag_id, body.paused)
        view = dag_view(dags.get(db, dag_id))
    if submission:
        cluster.wakeups.notify(JOBS)
    return {**view, "submission": submission}


def _choose(db: sa.Connection, dag: dags.Dag, dialect: Dialect, actor: str) -> int | None:
    """Settle a guess. Returns the submission that loads the file as that version, if it must be."""
    if not dag.dialect.guessed and dialect != dag.dialect.version:
        raise Conflict(
            f"{dag.summary.file} follows Airflow {dag.dialect.version} because "
            f"{dag.dialect.reason}. To change that, submit it with --airflow {dialect}."
        )
    if not dag.summary.dialect.guessed:
        return None
    bundles.lock(db, dag.bundle_id)  # before the DAG's row, as activation does
    dags.choose_dialect(db, dag, dialect)
    is_loaded = dialect == dag.summary.dialect.version
    return None if is_loaded else load_requests.reload(db, dag.bundle_id, actor)


class Backfill(Body):
    first: str
    last: str
    conf: dict[str, Any] = {}  # noqa: RUF012
    dry_run: bool = False


class BackfillDate(TypedDict):
    logical_date: str
    run_id: str | None


@router.post("/{dag_id}/backfills")
def backfill(cluster: Cluster, caller: Operator, dag_id: str, body: Backfill) -> list[BackfillDate]:
    """Starts a run for each date of the schedule in the range. Null: the date has a run already."""
    first, last = parse_moment(body.first), parse_moment(body.last)
    change = cluster.change(caller, "backfill", dag_id, f"{iso(first)} to {iso(last)}")
    with cluster.database.connect() if body.dry_run else change as db:
        made = triggering.backfill(db, dag_id, first, last, body.conf, dry_run=body.dry_run)
    return [{"logical_date": iso(date), "run_id": run_id} for date, run_id in made.items()]


@router.delete("/{dag_id}", status_code=204)
def delete_dag(cluster: Cluster, caller: Operator, dag_id: str) -> None:
    """With all its runs and logs. It returns, as a new DAG, if it is submitted again."""
    with cluster.database.connect() as db:
        require_team(caller, dags.get(db, dag_id).team)
        if runs.count_open(db, dag_id):
            way_out = "Cancel them first, and let their teardowns end."
            raise Conflict(f"DAG {dag_id!r} has runs that have not ended. {way_out}")
    with cluster.change(caller, "pause", dag_id, "to delete it") as db:
        dags.set_paused(db, dag_id, True)
    with cluster.database.connect() as db:
        ended = runs.ended_before(db, None, dag_id)
        for start in range(0, len(ended), _RUNS_PER_DELETE):
            runs.delete_ended(db, ended[start : start + _RUNS_PER_DELETE])
    with cluster.change(caller, "delete", dag_id) as db:
        dags.delete(db, dag_id)
