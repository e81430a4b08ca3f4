"""The panel about one task or group, beside the graph, the grid and the timeline."""

import json
from collections import Counter
from typing import Any, Literal

from fastapi import APIRouter, Response

from orchestrator.core.records import UNMAPPED
from orchestrator.core.states import most_urgent
from orchestrator.services.tasks import explaining, task_queries
from orchestrator.web.dependencies import Attempt, ClusterDep, MapIndex
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_MOST_LISTED = 500
_LONGEST_VALUE = 20_000


@router.get("/dags/{dag_id}/panel")
def panel(
    cluster: ClusterDep,
    request: PageRequestDep,
    dag_id: str,
    task: str,
    run: str = "",
    index: MapIndex = UNMAPPED,
    attempt: Attempt = None,
    tab: Literal["details", "log", "rendered", "xcom"] = "details",
) -> Response:
    """Show the task or group that `task` names. One that has several instances lists them."""
    caller = request.caller
    subject = find_subject(cluster, caller, dag_id, run)
    rows, single = task_queries.GroupDetails([], task_queries.NO_INSTANCE)
    explanation = []
    if subject.run:
        rows, single = task_queries.get_group(
            cluster, caller, subject.run, task, index, with_xcom=tab == "xcom"
        )
    members = [row.task_id for row in rows] or subject.graph.members(task)
    if subject.run and members and (tab == "details" or not (single.row and single.row.tries)):
        told = explaining.explain_rows(cluster, caller, subject.run, members[0], rows)
        explanation = told.sentences
    own, counts = single.row, Counter(row.state for row in rows)
    state = most_urgent(counts)
    values = single.rendered if tab == "rendered" else single.xcom
    return request.render(
        "panel.html",
        subject=subject,
        name=task,
        task=task_queries.spec_of(subject.graph, task, own),
        index=index,
        tab=tab if own else "details",
        state=state,
        counts=counts,
        row=own,
        rows=sorted(rows, key=lambda row: row.state != state)[:_MOST_LISTED],
        explanation=explanation,
        attempt=min(attempt or own.tries, own.tries) if own else 0,
        attempts=single.attempts,
        links=json.loads(own.links or "{}") if own else {},
        values={key: _shown(value) for key, value in values.items()},
    )


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    rest = len(text) - _LONGEST_VALUE
    return text if rest <= 0 else f"{text[:_LONGEST_VALUE]}\n… and {rest:,} more characters"
