"""One task in one run: its tries, its log, and why it is in its state."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.json_views import TaskView, iso
from orchestrator.services.runs import reports
from orchestrator.services.tasks import explaining, notes, task_logs, task_queries
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.api.routes.runs import Note
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.dependencies import Attempt, ClusterDep, MapIndex
from orchestrator.web.json_bodies import AsciiJson

router = APIRouter(prefix="/dags/{dag_id}/runs/{run_id}/tasks/{task_id}", tags=["tasks"])


class AttemptView(TypedDict):
    number: int
    outcome: str
    reason: str | None
    worker: str
    started_at: str
    ended_at: str | None
    peak_memory_bytes: int | None
    cpu_seconds: float | None
    version: int | None


class TaskDetail(TaskView):
    attempts: list[AttemptView]
    rendered: dict[str, str]
    xcom: dict[str, Any]
    links: dict[str, str]


@router.get("", response_model=TaskDetail)
def show_task(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    """Returns a task instance with every try, its rendered fields, XComs and extra links."""
    row, history, rendered, xcom = task_queries.get_instance(
        cluster, caller, dag_id, run_id, task_id, map_index
    )
    latest = next((past for past in history if row and past.number == row.tries), None)
    view = reports.task_view(row, used=latest) if row else reports.pending_view()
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
                "peak_memory_bytes": past.peak_memory_bytes,
                "cpu_seconds": past.cpu_seconds,
                "version": past.version,
            }
            for past in history
        ],
        "rendered": rendered,
        "xcom": xcom,
        "links": json.loads(row.links or "{}") if row else {},
    }
    return AsciiJson(detail)


@router.put("/note", status_code=204)
def set_task_note(
    cluster: ClusterDep,
    caller: DagOperator,
    dag_id: str,
    run_id: str,
    task_id: str,
    body: Note,
    map_index: MapIndex = UNMAPPED,
) -> None:
    """Sets or removes a task instance's note."""
    notes.set_note(cluster, caller, dag_id, run_id, body.note, task_id, map_index)


@router.get("/log", response_class=Response)
def read_log(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
    after: Annotated[int, Query(ge=0, le=2**62)] = 0,
    whole: bool = False,
) -> Response:
    """Returns a page of one try's log, the latest by default, as bytes.

    Pass the header X-Cursor as `after` to read on. X-Log is `more` if there is more now,
    `open` if more may come, and else `end`. X-Attempt is 0 while no try has started.
    With `whole`, a log that is past the cap is read from the remote store, if that has it.
    """
    log = task_logs.find(
        cluster,
        caller,
        dag_id,
        run_id,
        task_id,
        map_index,
        attempt,
        must_exist=True,
        whole=whole,
        reads_on=after > 0,
    )
    page = task_logs.read_page(cluster, log, after)
    progress = "more" if page.full else "end" if log.has_ended else "open"
    headers = {
        "X-Attempt": str(log.attempt),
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
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
) -> Explanation:
    """Says why a task is in its state, traced to the root cause, with the way out.

    For a group, or a mapped task with no index given, it is about what most needs attention.
    """
    task, state, sentences = explaining.explain(cluster, caller, dag_id, run_id, task_id, map_index)
    return {"task": task, "state": state, "explanation": sentences}
