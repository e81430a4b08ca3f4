"""A task's log, on a page of its own and as plain text."""

import click
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from orchestrator.core.records import UNMAPPED
from orchestrator.services.tasks import task_logs
from orchestrator.web.dependencies import Attempt, ClusterDep, MapIndex
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import HEADERS, PageRequestDep

router = APIRouter(include_in_schema=False)

_LOG_TAIL_BYTES = 1_000_000


@router.get("/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/log")
def log_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
) -> Response:
    """Show the end of a try's log, and then follow it. `ti.log_url` leads here."""
    subject = find_subject(cluster, request.caller, dag_id, run_id)
    log = task_logs.find(cluster, request.caller, dag_id, run_id, task_id, map_index, attempt)
    shape, end = f"try {log.attempt * log.has_begun}", None
    if shape != request.shape_held:  # else the page has that try, and reads on by itself
        end = task_logs.read_end(cluster, log, _LOG_TAIL_BYTES)
    return request.render(
        "log.html",
        subject=subject,
        name=task_id,
        index=map_index,
        row=log.row,
        attempt=log.attempt,
        shape=shape,
        end=end,
        text=end and click.unstyle(end.data.decode(errors="replace")),
        has_begun=log.has_begun,
        extra_link=log.in_airflow,
    )


@router.get("/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/log.txt")
def whole_log(
    cluster: ClusterDep,
    request: PageRequestDep,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
) -> Response:
    log = task_logs.find(
        cluster, request.caller, dag_id, run_id, task_id, map_index, attempt, whole=True
    )
    return StreamingResponse(
        task_logs.stream(cluster, log), media_type="text/plain", headers=HEADERS
    )
