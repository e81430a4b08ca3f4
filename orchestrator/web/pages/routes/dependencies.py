"""The graph of how DAGs depend on each other: of the cluster, or around one DAG or asset."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from orchestrator.core.errors import NotFound
from orchestrator.core.reporting.networks import Network
from orchestrator.core.states import RunState
from orchestrator.services.dags import dependencies
from orchestrator.services.dags.dependencies import Dependencies, Node
from orchestrator.web import formatting
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.drawing.folding import Folded, Item, Link
from orchestrator.web.drawing.labels import labels_of
from orchestrator.web.drawing.layout import lay_out
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequest, PageRequestDep

router = APIRouter(include_in_schema=False)

_BOXES_ON_A_PAGE = 120
_MOST_HUBS = 10  # that are drawn again on each page of their neighbours
_MOST_EDGES = 1_500
_PageNumber = Annotated[int, Query(ge=1, le=2**31)]


@dataclass(eq=False)
class _Box(Item):
    @property
    def caption(self) -> str:
        """Only its width counts here: the true one changes, and the layout must not."""
        return "updated yesterday 00:00"


@router.get("/dependencies")
def cluster_dependencies(
    cluster: ClusterDep,
    request: PageRequestDep,
    search: str = "",
    failed: bool = False,
    asset: int | None = None,
    page: _PageNumber = 1,
) -> Response:
    found = dependencies.read(cluster, request.caller)
    network, centre = Network(found.edges), None if asset is None else f"asset:{asset}"
    words = search.lower().split()
    near = {
        node_id
        for node_id, node in found.nodes.items()
        if network.neighbours(node_id)
        and all(word in node.name.lower() for word in words)
        and (not failed or (node.latest_run and node.latest_run.state is RunState.FAILED))
    }
    if words or failed:
        pages, marked = network.pages(_BOXES_ON_A_PAGE, near), near
    elif centre is None:
        pages, marked = network.pages(_BOXES_ON_A_PAGE), set()
    elif centre in found.nodes:
        pages, marked = network.pages_around(centre, _BOXES_ON_A_PAGE), {centre}
    else:
        raise NotFound(f"No DAG names an asset {asset}.")
    drawing = _drawing(request, found, network, pages, page, marked)
    return request.render("dependencies.html", search=search, failed=failed, **drawing)


@router.get("/dags/{dag_id}/dependencies")
def dag_dependencies(
    cluster: ClusterDep, request: PageRequestDep, dag_id: str, page: _PageNumber = 1
) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    found = dependencies.read(cluster, request.caller)
    network, centre = Network(found.edges), f"dag:{dag_id}"
    pages = network.pages_around(centre, _BOXES_ON_A_PAGE) if network.neighbours(centre) else []
    drawing = _drawing(request, found, network, pages, page, {centre})
    return request.render("dag_dependencies.html", subject=subject, **drawing)


def _drawing(
    request: PageRequest,
    found: Dependencies,
    network: Network,
    pages: list[list[str]],
    number: int,
    marked: set[str],
) -> dict[str, Any]:
    """As on the Graph page, states travel apart from the drawing, which is sent when it changes."""
    number = min(number, len(pages))
    page = pages[number - 1] if pages else []
    hubs = network.hubs_beside(page, _MOST_HUBS) if len(pages) > 1 else []
    nodes = {node_id: found.nodes[node_id] for node_id in (*page, *hubs)}
    links = sorted(
        Link(source, target, " and ".join(sorted(ways)))
        for (source, target), ways in found.edges.items()
        if source in nodes and target in nodes
    )
    folded = _folded(tuple((i, node.name) for i, node in nodes.items()), (*links[:_MOST_EDGES],))
    beyond = {node_id: len(network.neighbours(node_id) - nodes.keys()) for node_id in nodes}
    marked = marked & nodes.keys()
    facts = repr(([box.label for box in folded.top], folded.links, beyond, sorted(marked)))
    shape = hashlib.sha256(facts.encode(errors="backslashreplace")).hexdigest()[:16]
    return {
        "nodes": nodes,
        "folded": folded,
        "shape": shape,
        "layout": None if shape == request.shape_held else lay_out(folded),
        "states": {node_id: _state_and_caption(request, node) for node_id, node in nodes.items()},
        "marked": marked,
        "beyond": beyond,
        "edges_left_out": len(links[_MOST_EDGES:]),
        "page_number": number,
        "page_count": len(pages),
    }


@lru_cache(maxsize=32)
def _folded(names: tuple[tuple[str, str], ...], links: tuple[Link, ...]) -> Folded:
    """The same object for the same drawing, by which its layout is cached."""
    labels = labels_of(name for _, name in names)
    return Folded([_Box(node_id, labels[name], 0) for node_id, name in names], list(links))


def _state_and_caption(request: PageRequest, node: Node) -> tuple[str, str]:
    if node.kind == "alias":
        return "pending", "alias"
    if node.kind == "asset":
        when = node.updated_at and formatting.clock(node.updated_at, request.zone)
        return "pending", f"updated {when}" if when else "never updated"
    paused, run = "paused, " * node.is_paused, node.latest_run
    if run is None:
        return "pending", f"{paused}no runs"
    ended = formatting.clock(run.ended_at, request.zone) if run.ended_at and not paused else ""
    is_flagged = run.state is RunState.SUCCESS and run.reason
    return "flagged" if is_flagged else run.state, f"{paused}{run.state} {ended}".strip()
