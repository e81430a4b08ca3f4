"""The panel beside the graph, the grid and the timeline, and a task's log on a page of its own."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import click
import sqlalchemy as sa
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from orchestrator.core.records import UNMAPPED
from orchestrator.protocol import xcom_codec
from orchestrator.store.runs import attempts, instances, logs, xcoms
from orchestrator.web import formatting
from orchestrator.web.api.routes.runs import find_run
from orchestrator.web.api.routes.tasks import (
    Attempt,
    MapIndex,
    explanation_of,
    find_instance,
    most_telling,
)
from orchestrator.web.dependencies import Cluster
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import HEADERS, Visit

router = APIRouter(include_in_schema=False)

_MOST_LISTED = 500
_LONGEST_VALUE = 20_000
_LOG_TAIL_BYTES = 1_000_000


@router.get("/dags/{dag_id}/panel")
def panel(
    cluster: Cluster,
    visit: Visit,
    dag_id: str,
    task: str,
    run: str = "",
    index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
    tab: Literal["details", "log", "rendered", "xcom"] = "details",
) -> Response:
    """`task` may name a group. One that has several instances lists them."""
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id, run)
        members = subject.graph.members(task)
        rows = instances.of_run(db, subject.run.pk, members) if subject.run and members else ()
        rows = [row for row in rows if index in (UNMAPPED, row.map_index)]
        counts = Counter(row.state for row in rows)
        state = formatting.leading_state(counts)
        own = None
        if subject.run and task in subject.graph.tasks:
            own = instances.find(db, subject.run.pk, task, index)
        explanation = []
        if subject.run and members and (tab == "details" or not (own and own.tries)):
            told = explanation_of(cluster, db, subject.run, members[0], most_telling(rows))
            explanation = told["explanation"]
        return visit.page(
            "panel.html",
            subject=subject,
            name=task,
            task=subject.graph.tasks.get(task),
            index=index,
            tab=tab if own else "details",
            state=state,
            counts=counts,
            row=own,
            rows=sorted(rows, key=lambda row: row.state != state)[:_MOST_LISTED],
            explanation=explanation,
            attempt=min(attempt or own.tries, own.tries) if own else 0,
            attempts=attempts.history(db, own) if own else [],
            values=_values(db, own, tab) if own else {},
        )


def _values(db: sa.Connection, row: instances.Row, tab: str) -> dict[str, str]:
    found: dict[str, Any] = {}
    if tab == "rendered":
        found = json.loads(row.rendered or "{}")
    elif tab == "xcom":
        found = {k: xcom_codec.to_plain(text) for k, text in xcoms.of_instance(db, row.id).items()}
    return {key: _shown(value) for key, value in found.items()}


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    rest = len(text) - _LONGEST_VALUE
    return text if rest <= 0 else f"{text[:_LONGEST_VALUE]}\n… and {rest:,} more characters"


@router.get("/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/log")
def log_page(
    cluster: Cluster,
    visit: Visit,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
) -> Response:
    """Where `ti.log_url` leads."""
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id, run_id)
        assert subject.run
        row = find_instance(cluster, db, subject.run, task_id, map_index)
        number = attempt or (row.tries if row else 0)
        has_begun = bool(row and 0 < number <= row.tries)
        shape, end = f"try {number * has_begun}", None
        if shape != visit.shape_held:  # else the page has that try, and reads on by itself
            end = (
                logs.read_end(db, row.id, number, _LOG_TAIL_BYTES)
                if row
                else logs.Page(b"", 0, False)
            )
    return visit.page(
        "log.html",
        subject=subject,
        name=task_id,
        index=map_index,
        row=row,
        attempt=number,
        shape=shape,
        end=end,
        text=end and click.unstyle(end.data.decode(errors="replace")),
        has_begun=has_begun,
    )


@router.get("/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/log.txt")
def whole_log(
    cluster: Cluster,
    _: Visit,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
) -> Response:
    with cluster.database.connect() as db:
        row = find_instance(cluster, db, find_run(db, dag_id, run_id), task_id, map_index)

    def chunks() -> Iterator[bytes]:
        page = logs.Page(b"", 0, True)
        while row and page.full:
            with cluster.database.connect() as db:
                page = logs.read(db, row.id, attempt or row.tries, page.cursor)
            yield page.data

    return StreamingResponse(chunks(), media_type="text/plain", headers=HEADERS)
