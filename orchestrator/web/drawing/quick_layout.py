"""A layered layout in about linear time, for graphs too large to route. Edges go straight."""

from collections import defaultdict
from statistics import fmean

from orchestrator.web.drawing import geometry
from orchestrator.web.drawing.folding import Folded, Item, Link
from orchestrator.web.drawing.geometry import FRAME_HEADING, FRAME_PADDING, Layout, Rect, Route

_GAP_ALONG = 2 * geometry.GAP_ALONG


def lay_out(folded: Folded) -> Layout:
    parents = _parents_among_siblings(folded)
    relative: dict[str, Rect] = {}  # to the inside of the group around it

    def size_of(item: Item) -> tuple[int, int]:
        if not item.is_open:
            return geometry.box_width(item), geometry.BOX_HEIGHT
        width, height = arrange(item.inside)
        width = max(width, geometry.box_width(item))
        return width + 2 * FRAME_PADDING, height + 2 * FRAME_PADDING + FRAME_HEADING

    def arrange(items: list[Item]) -> tuple[int, int]:
        sizes = {item.id: size_of(item) for item in items}
        columns = _columns(list(sizes), parents)
        heights = [sum(sizes[i][1] + geometry.GAP_ACROSS for i in column) for column in columns]
        x, tallest = 0, max(heights, default=0)
        for column, height in zip(columns, heights, strict=True):
            column.sort(
                key=lambda i: fmean([relative[p].y for p in parents[i] if p in relative] or [0])
            )
            y = (tallest - height) // 2
            for item_id in column:
                relative[item_id] = Rect(x, y, *sizes[item_id])
                y += sizes[item_id][1] + geometry.GAP_ACROSS
            x += max(sizes[item_id][0] for item_id in column) + _GAP_ALONG
        return max(0, x - _GAP_ALONG), max(0, tallest - geometry.GAP_ACROSS)

    width, height = arrange(folded.top)
    places = {item.id: relative[item.id] for item in folded.top}
    for group in folded.items():
        left, top = places[group.id].x + FRAME_PADDING, places[group.id].y + FRAME_PADDING
        for item in group.inside:
            x, y, *size = relative[item.id]
            places[item.id] = Rect(left + x, top + FRAME_HEADING + y, *size)
    return Layout(width, height, places, [_route(link, places) for link in folded.links])


def _parents_among_siblings(folded: Folded) -> defaultdict[str, set[str]]:
    """Find each item's parents. A link counts for the two siblings that hold its ends."""
    lineage = folded.lineages()
    parents = defaultdict(set)
    for link in folded.links:
        pairs = zip(lineage[link.source], lineage[link.target], strict=False)
        source, target = next(pair for pair in pairs if pair[0] != pair[1])
        parents[target].add(source)
    return parents


def _columns(ids: list[str], parents: defaultdict[str, set[str]]) -> list[list[str]]:
    """Sort siblings into columns, each after its parents.

    Groups can depend on each other both ways; the one that starts first then goes first.
    """
    children = defaultdict(list)
    for item_id in ids:
        for parent in parents[item_id]:
            children[parent].append(item_id)
    missing = {item_id: len(parents[item_id]) for item_id in ids}
    columns: list[list[str]] = []
    column = [item_id for item_id in ids if not missing[item_id]]
    while missing:
        columns.append(column or [next(iter(missing))])
        for item_id in columns[-1]:
            del missing[item_id]
        column = []
        for child in (c for item_id in columns[-1] for c in children[item_id] if c in missing):
            missing[child] -= 1
            if not missing[child]:
                column.append(child)
    return columns


def _route(link: Link, places: dict[str, Rect]) -> Route:
    source, target = places[link.source], places[link.target]
    x1, y1 = source.x + source.width, source.y + source.height // 2
    x2, y2 = target.x, target.y + target.height // 2
    bend = max(geometry.GAP_ALONG, (x2 - x1) // 2)
    path = f"M{x1} {y1}C{x1 + bend} {y1} {x2 - bend} {y2} {x2} {y2}"
    return Route(path, (x1 + x2) // 2, (y1 + y2) // 2 - 8)
