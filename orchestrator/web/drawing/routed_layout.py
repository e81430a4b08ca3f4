"""A layout by Graphviz, whose edges go around the boxes. It sees only numbers, never a name."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from orchestrator.web.drawing import geometry
from orchestrator.web.drawing.folding import Folded, Item
from orchestrator.web.drawing.geometry import Layout, Rect, Route

_POINTS_PER_INCH = 72
_COMMAND = (sys.executable, "-P", "-m", f"{__package__}.graphviz_main")


def lay_out(folded: Folded, seconds: float) -> Layout:
    """Run Graphviz on the graph. Raises SubprocessError if it fails, or takes too long."""
    names = {
        item.id: f"{'cluster' if item.is_open else 'box'}{number}"
        for number, item in enumerate(folded.items())
    }
    dot = "\n".join(_dot(folded, names)).encode()
    done = subprocess.run(_COMMAND, input=dot, capture_output=True, timeout=seconds, check=True)
    drawn = json.loads(done.stdout)
    _, _, width, height = _numbers(drawn["bb"])
    objects = {entry["name"]: entry for entry in drawn["objects"]}
    legs = defaultdict(list)
    for edge in sorted(drawn.get("edges", ()), key=lambda edge: _numbers(edge["id"])):
        legs[edge["id"].partition(",")[0]].append(edge)
    return Layout(
        round(width),
        round(height),
        {item_id: _place(objects[name], height) for item_id, name in names.items()},
        [_route(edges, height) for edges in legs.values()],
    )


def _dot(folded: Folded, names: dict[str, str]) -> Iterator[str]:
    across, along = (gap / _POINTS_PER_INCH for gap in (geometry.GAP_ACROSS, geometry.GAP_ALONG))
    yield f"digraph {{ rankdir=LR; newrank=true; nodesep={across}; ranksep={along};"
    yield f'node [shape=box, fixedsize=true, label="", height={geometry.BOX_HEIGHT / 72}];'
    yield "edge [dir=none, tailport=e, headport=w];"
    leaving = Counter(link.source for link in folded.links)
    waypoints = _waypoints(folded)
    for item in folded.top:
        yield from _declare(item, names, waypoints)
    for number, link in enumerate(folded.links):
        label = _blank(geometry.text_width(link.label, 11), 16) if link.label else '""'
        # Graphviz scatters boxes that are pulled equally both ways, so a fork pulls harder.
        weight = 2 if leaving[link.source] > 1 else 1
        stops = (waypoint for side in ("out", "in") if (waypoint := f"{side}{number}") in waypoints)
        way = pairwise((names[link.source], *stops, names[link.target]))
        for leg, (start, end) in enumerate(way):
            yield f'{start} -> {end} [id="{number},{leg}", label={label}, weight={weight}];'
            label, weight = '""', 1
    yield "}"


def _waypoints(folded: Folded) -> dict[str, str]:
    """Name a point inside a group for each link that ends in that group's middle.

    Without one, Graphviz would lead the link around the group.
    """
    lineages = folded.lineages()
    before, after = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for link in folded.links:
        before[link.target].update(lineages[link.source])
        after[link.source].update(lineages[link.target])
    waypoints = {}
    for number, (source, target, _) in enumerate(folded.links):
        for side, near, far, beside in (
            ("out", source, target, after),
            ("in", target, source, before),
        ):
            for group in lineages[near][:-1]:
                if group in beside[near] and group not in lineages[far]:
                    waypoints[f"{side}{number}"] = group
    return waypoints


def _declare(item: Item, names: dict[str, str], waypoints: dict[str, str]) -> Iterator[str]:
    if not item.is_open:
        yield f"{names[item.id]} [width={geometry.box_width(item) / _POINTS_PER_INCH}];"
        return
    heading = _blank(geometry.text_width(item.label, 13) + 40, geometry.FRAME_HEADING - 8)
    yield f"subgraph {names[item.id]} {{ margin={geometry.FRAME_PADDING}; label={heading};"
    for inner in item.inside:
        yield from _declare(inner, names, waypoints)
    yield from (
        f"{waypoint} [shape=point, width=0, height=0];"
        for waypoint, group in waypoints.items()
        if group == item.id
    )
    yield "}"


def _blank(width: int, height: int) -> str:
    size = f'fixedsize="true" width="{width}" height="{height}"'
    return f'<<table border="0" cellpadding="0" {size}><tr><td></td></tr></table>>'


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _place(entry: dict[str, Any], top: float) -> Rect:
    if "bb" in entry:
        left, low, right, high = _numbers(entry["bb"])
        return Rect(*map(round, (left, top - high, right - left, high - low)))
    x, y = _numbers(entry["pos"])
    width, height = (float(entry[side]) * _POINTS_PER_INCH for side in ("width", "height"))
    return Rect(*map(round, (x - width / 2, top - y - height / 2, width, height)))


def _route(legs: list[dict[str, Any]], top: float) -> Route:
    curves = []
    for leg in legs:
        first, *rest = (f"{x:.0f} {top - y:.0f}" for x, y in map(_numbers, leg["pos"].split()))
        curves.append(f"{first}C{' '.join(rest)}")
    x, y = _numbers(legs[0].get("lp", "0,0"))
    return Route(f"M{'L'.join(curves)}", round(x), round(top - y))
