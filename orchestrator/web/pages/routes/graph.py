"""The Graph page. States travel apart from the drawing, which is sent only when it changes."""

import hashlib
from collections import Counter

from fastapi import APIRouter, Response

from orchestrator.core.states import most_urgent
from orchestrator.services.runs import run_queries
from orchestrator.web import formatting
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.drawing.folding import Item
from orchestrator.web.drawing.layout import lay_out
from orchestrator.web.pages.dag_page import FoldingDep, find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_COUNTS_IN_A_BOX = 2


@router.get("/dags/{dag_id}")
@router.get("/dags/{dag_id}/runs/{run}")
def graph_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    folding: FoldingDep,
    dag_id: str,
    run: str | None = None,
) -> Response:
    """Draw a run: the latest if none is named. With an empty name, draw the newest code."""
    subject = find_subject(cluster, request.caller, dag_id, run, or_latest=run is None)
    pk = subject.run.pk if subject.run else None
    states = run_queries.count_task_states(cluster, request.caller, [pk])[pk] if pk else {}
    folded = folding.of(subject.graph)
    opened = sorted(folding.open_in(subject.graph))
    shape = hashlib.sha256(repr((subject.version.id, opened, folding.flip)).encode()).hexdigest()[
        :16
    ]
    boxes = folded.boxes() if subject.run else []
    is_adopted = bool(subject.run and subject.run.adopted_from and subject.run.info.ended_at)
    return request.render(
        "graph.html",
        subject=subject,
        folded=folded,
        flipped=folding.flip or [],
        shape=shape,
        layout=None if shape == request.shape_held else lay_out(folded),
        states={
            box.id: _state_and_caption(
                box, formatting.count_within(box.members, states), is_adopted
            )
            for box in boxes
        },
        counts=formatting.count_within(states, states),
    )


def _state_and_caption(box: Item, counts: Counter[str], is_adopted: bool) -> tuple[str, str]:
    if is_adopted and not counts:
        return "removed", "not in this run"
    state = most_urgent(counts)
    if not counts or (box.task and box.task.mapped_by is None):
        return state, ""
    if len(counts) > _COUNTS_IN_A_BOX or len(caption := formatting.counts_in_words(counts)) > 24:
        caption = f"{counts[state]} of {counts.total()} {formatting.in_words(state)}"
    return state, caption
