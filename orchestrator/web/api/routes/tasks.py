"""One task in one run: its tries, its log, and why it is in its state."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from orchestrator.core.errors import BadInput, NotFound, did_you_mean
from orchestrator.core.limits import MAP_LENGTH
from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.explain import ClusterSnapshot, Explainer
from orchestrator.core.reporting.json_views import TaskView, iso
from orchestrator.core.runs.instance import Instance, instance_name
from orchestrator.core.runs.states import FINAL_STATES, TaskState
from orchestrator.protocol import xcom_codec
from orchestrator.services.cluster import slot_usage
from orchestrator.services.runs import reports
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import leadership, workers
from orchestrator.store.runs import attempts, instances, logs, pauses, runs, xcoms
from orchestrator.web.api.routes.runs import find_run
from orchestrator.web.dependencies import AsciiJson, Cluster, Services, Viewer
from orchestrator.web.formatting import leading_state

router = APIRouter(prefix="/dags/{dag_id}/runs/{run_id}/tasks/{task_id}", tags=["tasks"])

MapIndex = Annotated[int, Query(ge=UNMAPPED, le=MAP_LENGTH)]
Attempt = Annotated[int | None, Query(ge=1, le=2**30)]


def find_instance(
    cluster: Services, db: sa.Connection, run: runs.Run, task_id: str, map_index: int
) -> instances.Row | None:
    """None while the run has not started."""
    if row := instances.find(db, run.pk, task_id, map_index):
        return row
    known = cluster.graphs.get(db, run.dag_version_id).tasks
    if task_id not in known:
        raise NotFound(f"The run has no task {task_id!r}.{did_you_mean(task_id, known)}")
    indexes = [row.map_index for row in instances.of_run(db, run.pk, [task_id])]
    if not indexes:
        return None
    if map_index == UNMAPPED:
        raise BadInput(f"{task_id!r} is mapped. Name an index, from 0 to {max(indexes)}.")
    raise NotFound(f"The run has no task {instance_name(task_id, map_index)}.")


def has_ended(row: instances.Row, attempt: int) -> bool:
    """Whether that try will print no more."""
    is_over = row.claim is None and row.state in (*FINAL_STATES, TaskState.UP_FOR_RETRY)
    return is_over or attempt < row.tries


class AttemptView(TypedDict):
    number: int
    outcome: str
    reason: str | None
    worker: str
    started_at: str
    ended_at: str | None


class TaskDetail(TaskView):
    attempts: list[AttemptView]
    rendered: dict[str, str]
    xcom: dict[str, Any]


@router.get("", response_model=TaskDetail)
def show_task(
    cluster: Cluster,
    _: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    """With every try, the rendered fields and the XComs."""
    with cluster.database.connect() as db:
        row = find_instance(cluster, db, find_run(db, dag_id, run_id), task_id, map_index)
        history = attempts.history(db, row) if row else []
        pushed = xcoms.of_instance(db, row.id) if row else {}
    view: TaskView = reports.task_view(row) if row else {"state": TaskState.PENDING, "tries": 0}
    detail: TaskDetail = {
        **view,
        "attempts": [
            {
                "number": past.number,
                "outcome": past.outcome,
                "reason": past.reason,
                "worker": past.worker,
                "started_at": iso(past.started_at),
                "ended_at": iso(past.ended_at),
            }
            for past in history
        ],
        "rendered": json.loads(row.rendered) if row and row.rendered else {},
        "xcom": {key: xcom_codec.to_plain(value) for key, value in pushed.items()},
    }
    return AsciiJson(detail)


@router.get("/log", response_class=Response)
def read_log(
    cluster: Cluster,
    _: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
    after: Annotated[int, Query(ge=0, le=2**62)] = 0,
) -> Response:
    """A page of one try's log, the latest by default, as bytes.

    Pass the header X-Cursor as `after` to read on. X-Log is `more` if there is more now,
    `open` if more may come, and else `end`. X-Attempt is 0 while no try has started.
    """
    with cluster.database.connect() as db:
        row = find_instance(cluster, db, find_run(db, dag_id, run_id), task_id, map_index)
        tries = row.tries if row else 0
        if attempt and attempt > tries:
            raise NotFound(f"{task_id!r} has had {tries} tries, so there is no try {attempt}.")
        number = attempt or tries
        page = logs.read(db, row.id, number, after) if row else logs.Page(b"", 0, False)
    progress = "more" if page.full else "end" if row and has_ended(row, number) else "open"
    headers = {
        "X-Attempt": str(number),
        "X-Cursor": str(page.cursor),
        "X-Log": progress,
        "X-Content-Type-Options": "nosniff",
    }
    return Response(page.data, media_type="text/plain", headers=headers)


class Explanation(TypedDict):
    task: str
    state: str
    explanation: list[str]


@router.get("/explanation")
def explain(
    cluster: Cluster,
    _: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
) -> Explanation:
    """Why it is in its state, traced to the root cause, with the way out.

    For a group, or a mapped task with no index given, it is about what most needs attention.
    """
    with cluster.database.connect() as db:
        run = find_run(db, dag_id, run_id)
        graph = cluster.graphs.get(db, run.dag_version_id)
        is_group = any(group.group_id == task_id for group in graph.spec.groups)
        members = graph.members(task_id) if is_group else [task_id]
        rows = instances.of_run(db, run.pk, members) if members and map_index == UNMAPPED else ()
        row = most_telling(rows) or find_instance(cluster, db, run, task_id, map_index)
        return explanation_of(cluster, db, run, task_id, row)


def most_telling(rows: Sequence[instances.Row]) -> instances.Row | None:
    state = leading_state(row.state for row in rows)
    return next((row for row in rows if row.state == state), None)


def explanation_of(
    cluster: Services, db: sa.Connection, run: runs.Run, task_id: str, row: instances.Row | None
) -> Explanation:
    stored = {instance.id: instance for instance in instances.load(db, run.pk)}
    instance = stored[row.id] if row else Instance(task_id)
    state = instance.state
    now = slot_usage.measure(db, cluster.graphs)
    dag = dags.get(db, run.info.dag_id)
    newest = cluster.graphs.get(db, dag.dag_version_id)
    stranded = workers.stranded(workers.list_all(db)).items()
    around = ClusterSnapshot(
        run.pk,
        now.sizes,
        now.used,
        has_leader=leadership.current(db) is not None,
        running_runs=runs.count_running(db, run.info.dag_id),
        max_active_runs=newest.spec.max_active_runs,
        pause_exemptions=run.pause_exemptions,
        paused_runs=len(pauses.held_running(db, run.info.dag_id)),
        refreshing=run.refreshed is False,
        refresh_queue=dag.summary.queue,
        cancelled=run.cancelled_by is not None,
        newer_code=newest if dag.present and dag.dag_version_id != run.dag_version_id else None,
        stranded={queue: why for (queue, code), why in stranded if code == run.dag_version_id},
    )
    graph = cluster.graphs.get(db, run.dag_version_id)
    sentences = Explainer(graph, run.info, stored.values(), around).explain(instance)
    return {"task": instance.name, "state": state, "explanation": sentences}
