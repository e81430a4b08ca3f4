"""The Grid page. All squares of one state are one path, so twenty thousand cost little."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby

import sqlalchemy as sa
from fastapi import APIRouter, Response

from orchestrator.protocol.questions import FindRuns
from orchestrator.store.runs import instances, runs
from orchestrator.web import formatting
from orchestrator.web.dependencies import Cluster, Paging
from orchestrator.web.drawing.folding import Item, task_item
from orchestrator.web.pages.dag_page import Folding, find_subject
from orchestrator.web.pages.page_request import Visit

router = APIRouter(include_in_schema=False)

_CELL = 22
_ABSENT = " "
# A column is a string, with a letter for the state in each row.
_LETTERS = {state: chr(ord("a") + number) for number, state in enumerate(formatting.SIGNS)}
_STATES = {letter: state for state, letter in _LETTERS.items()}
_MOST_REMEMBERED = 5000
_ended_columns: OrderedDict[Hashable, str] = OrderedDict()
_remembering = threading.Lock()


@router.get("/dags/{dag_id}/grid")
def grid_page(
    cluster: Cluster, visit: Visit, folding: Folding, page: Paging, dag_id: str
) -> Response:
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id)
        found = runs.find(db, FindRuns(dag_ids=(dag_id,), limit=page.limit + 1), page.offset)
        shown = found[: page.limit][::-1]
        retired = {
            task_id: task
            for version in sorted({run.dag_version_id for run in shown})
            for task_id, task in cluster.graphs.get(db, version).tasks.items()
            if task_id not in subject.graph.tasks
        }
        rows = [*folding.of(subject.graph).items(), *map(task_item, retired.values())]
        columns = _columns(db, shown, rows)
    seconds = [formatting.seconds_between(r.info.started_at, r.info.ended_at) or 0 for r in shown]
    return visit.page(
        "grid.html",
        subject=subject,
        page=page,
        more=len(found) > page.limit,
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


def _columns(db: sa.Connection, shown: Sequence[runs.Run], rows: Sequence[Item]) -> list[str]:
    """A run that has ended changes only with its revision, so its column is read once."""
    shape = hash(tuple((row.id, *row.members) for row in rows))
    keys = {run.pk: (shape, run.pk, run.revision, run.info.ended_at) for run in shown}
    columns = {pk: known for pk, key in keys.items() if (known := _ended_columns.get(key))}
    for pk, states in instances.task_states(db, keys.keys() - columns.keys()).items():
        columns[pk] = "".join(_letter(row, states) for row in rows)
    with _remembering:
        _ended_columns.update((keys[r.pk], columns[r.pk]) for r in shown if r.info.ended_at)
        while len(_ended_columns) > _MOST_REMEMBERED:
            _ended_columns.popitem(last=False)
    return [columns[run.pk] for run in shown]


def _letter(row: Item, states: instances.StateCounts) -> str:
    found = [state for task_id in row.members for state in states.get(task_id, ())]
    has_started = bool(states)
    return _LETTERS[formatting.leading_state(found)] if found or not has_started else _ABSENT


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
