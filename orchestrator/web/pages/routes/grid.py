"""The Grid page. All squares of one state are one path, so twenty thousand cost little."""

import threading
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby

from cachetools import LRUCache
from fastapi import APIRouter, Response

from orchestrator.core.permissions import Principal
from orchestrator.core.states import most_urgent
from orchestrator.services.context import Cluster
from orchestrator.services.dags import dag_queries
from orchestrator.services.runs import histories, run_queries
from orchestrator.services.tasks import tries
from orchestrator.web import formatting
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.drawing.folding import Item, task_items
from orchestrator.web.pages.dag_page import FoldingDep, find_subject, page_with_run
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_CELL = 22
_ABSENT = " "
# A column is a string, with a letter for the state in each row.
_LETTERS = {state: chr(ord("a") + number) for number, state in enumerate(formatting.SIGNS)}
_STATES = {letter: state for state, letter in _LETTERS.items()}
_ended_columns: LRUCache[Hashable, str] = LRUCache(5000)
_cache_lock = threading.Lock()


@router.get("/dags/{dag_id}/grid")
def grid_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    folding: FoldingDep,
    paging: PagingDep,
    dag_id: str,
    run: str | None = None,
) -> Response:
    """The rows are those of the newest code. The heading is about the chosen run, or the latest."""
    caller = request.caller
    subject = find_subject(cluster, caller, dag_id, run, or_latest=True)
    if run and "offset" not in request.http.query_params:
        paging = page_with_run(cluster, caller, subject, paging)
    elif paging.offset:
        paging = paging.within(histories.count_runs(cluster, caller, dag_id))
    history = run_queries.get_history(
        cluster, caller, dag_id, limit=paging.limit, offset=paging.offset
    )
    graph = dag_queries.get_graph(cluster, caller, dag_id)
    folded, ever = folding.of(graph), run_queries.tasks_ever_in(cluster, caller, history)
    retired = task_items(task for task_id, task in ever.items() if task_id not in graph.tasks)
    rows = [*folded.items(), *retired]
    by_run = _columns(cluster, caller, history, rows)
    shown = history.runs[::-1]
    columns = [by_run[run.pk] for run in shown]
    seconds = [tries.seconds_open(cluster, caller, each) for each in shown]
    return request.render(
        "grid.html",
        subject=subject,
        graph=graph,
        folded=folded,
        flipped=folding.flip or [],
        page=paging,
        more=history.has_more,
        runs=shown,
        rows=rows,
        cell=_CELL,
        seconds=seconds,
        squares=_squares(columns),
        cells={
            "tasks": [row.id for row in rows],
            "runs": [run.info.run_id for run in shown],
            "columns": columns,
            "states": _STATES,
            "size": _CELL,
        },
    )


def _columns(
    cluster: Cluster, caller: Principal, history: run_queries.RunHistory, rows: Sequence[Item]
) -> dict[int, str]:
    """The column of each run. One that has ended changes only with its revision, so it is kept."""
    shape = hash(tuple((row.id, *row.members) for row in rows))
    keys = {run.pk: (shape, run.pk, run.revision, run.info.ended_at) for run in history.runs}
    with _cache_lock:
        columns = {pk: known for pk, key in keys.items() if (known := _ended_columns.get(key))}
    unread = keys.keys() - columns.keys()
    for pk, states in run_queries.count_task_states(cluster, caller, unread).items():
        columns[pk] = "".join(_letter(row, states) for row in rows)
    with _cache_lock:
        _ended_columns.update((keys[r.pk], columns[r.pk]) for r in history.runs if r.info.ended_at)
    return columns


def _letter(row: Item, states: Mapping[str, Counter[str]]) -> str:
    found = [state for task_id in row.members for state in states.get(task_id, ())]
    has_started = bool(states)
    return _LETTERS[most_urgent(found)] if found or not has_started else _ABSENT


def _squares(columns: Sequence[str]) -> dict[str, str]:
    """For each state, the outline of the cells that have it."""
    outlines = defaultdict(list)
    for number, column in enumerate(columns):
        top = 0
        for letter, cells in groupby(column):
            height = _CELL * len(list(cells))
            if letter != _ABSENT:
                outlines[_STATES[letter]].append(
                    f"M{number * _CELL} {top}h{_CELL}v{height}h-{_CELL}z"
                )
            top += height
    return {state: "".join(parts) for state, parts in sorted(outlines.items())}
