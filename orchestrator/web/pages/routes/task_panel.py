"""The panel about one task or group, beside the graph, the grid and the timeline."""

import json
from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from orchestrator.core.permissions import Principal
from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.explain import replay_command
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.states import TaskState, most_urgent
from orchestrator.services.context import Cluster
from orchestrator.services.runs import histories
from orchestrator.services.tasks import explaining, task_queries
from orchestrator.web.dependencies import Attempt, ClusterDep, MapIndex, Paging
from orchestrator.web.drawing.history_chart import chart_of
from orchestrator.web.pages.dag_page import Subject, find_subject, page_with_run
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_INSTANCES_PER_PAGE = 100
_RUNS_PER_PAGE = 30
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
    tab: Literal["details", "log", "history", "rendered", "xcom"] = "details",
    state: TaskState | None = None,
    # Not `offset`, which the grid beside it has in the same address.
    offset: Annotated[int | None, Query(alias="from", ge=0, le=2**31)] = None,
) -> Response:
    """Show the task or group that `task` names. One that has several instances lists them."""
    caller = request.caller
    subject = find_subject(cluster, caller, dag_id, run)
    counts, worst, single = task_queries.GroupDetails(Counter(), None, task_queries.NO_INSTANCE)
    if subject.run:
        counts, worst, single = task_queries.get_group(
            cluster, caller, subject.run, task, index, with_xcom=tab == "xcom"
        )
    own, members = single.row, [worst.task_id] if worst else subject.graph.members(task)
    is_task = members == [task]
    if not (own or (is_task and tab == "history")):
        tab = "details"
    explanation = []
    if subject.run and members and (tab == "details" or (own and not own.tries)):
        explanation = explaining.explain_row(
            cluster, caller, subject.run, members[0], worst
        ).sentences
    values = single.rendered if tab == "rendered" else single.xcom
    listing: dict[str, Any] = {}
    if tab == "history":
        listing = _history(cluster, caller, subject, task, index, offset)
    elif subject.run and worst and not own:
        total = counts[state] if state else counts.total()
        page = Paging(_INSTANCES_PER_PAGE, offset or 0).within(total)
        rows = task_queries.list_group(
            cluster, caller, subject.run, task, index, state, limit=page.limit, offset=page.offset
        )
        listing = {"rows": rows, "page": page, "total": total, "wanted_state": state}
    return request.render(
        "panel.html",
        subject=subject,
        name=task,
        is_task=is_task,
        task=task_queries.spec_of(subject.graph, task, own),
        index=index,
        tab=tab,
        state=most_urgent(counts),
        counts=counts,
        row=own,
        explanation=explanation,
        replay=_replay(subject, own, explanation),
        attempt=min(attempt or own.tries, own.tries) if own else 0,
        attempts=single.attempts,
        links=json.loads(own.links or "{}") if own else {},
        values={key: _shown(value) for key, value in values.items()},
        **listing,
    )


def _replay(subject: Subject, own: Any, explanation: list[str]) -> str | None:
    """The command that replays a task which has run, unless its explanation has that already."""
    if not (subject.run and own and own.tries):
        return None
    run, name = subject.run.info, instance_name(own.task_id, own.map_index)
    command = replay_command(run.dag_id, run.run_id, name)
    return None if any(sentence.endswith(command) for sentence in explanation) else command


def _history(
    cluster: Cluster, caller: Principal, subject: Subject, task: str, index: int, offset: int | None
) -> dict[str, Any]:
    page = Paging(_RUNS_PER_PAGE, offset or 0)
    if offset is None:
        page = page_with_run(cluster, caller, subject, page)
    ids = subject.dag.dag_id, task, None if index == UNMAPPED else index
    history = histories.get_task_history(
        cluster, caller, *ids, limit=page.limit, offset=page.offset
    )
    return {
        "history": history,
        "page": page,
        "chart": history.entries and chart_of(history.entries),
    }


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    rest = len(text) - _LONGEST_VALUE
    return text if rest <= 0 else f"{text[:_LONGEST_VALUE]}\n… and {rest:,} more characters"
