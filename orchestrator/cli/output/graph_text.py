"""A graph for the terminal: a row for each task, and a line down from it to its last child."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

_MOST_LANES = 24
# By whether a line leaves the cell upwards, downwards, to the left and to the right.
_JUNCTIONS = {
    (True, True, True, True): "┼",
    (True, True, True, False): "┤",
    (True, True, False, True): "├",
    (True, False, True, True): "┴",
    (True, False, True, False): "╯",
    (True, False, False, True): "╰",
}


def draw(parents: Mapping[str, Sequence[str]]) -> list[tuple[str, str | None]]:
    """Rows of lines, each with its task or None. If it is too wide, the rows have no lines."""
    children_left = Counter(parent for above in parents.values() for parent in above)
    order = _depth_first(parents)
    lanes: list[str | None] = []
    rows: list[tuple[str, str | None]] = []
    for task in order:
        rows.append((" ".join("│" if owner else " " for owner in lanes), None))
        children_left.subtract(parents[task])
        joined = [lanes.index(parent) for parent in parents[task]]
        ending = [lane for lane in joined if not children_left[lanes[lane] or ""]]
        if not ending and None not in lanes:
            lanes.append(None)
        if len(lanes) > _MOST_LANES:
            return [("", task) for task in order]
        own = min(ending) if ending else lanes.index(None)
        rows.append((_row(lanes, own, joined, ending), task))
        for lane in ending:
            lanes[lane] = None
        lanes[own] = task if children_left[task] else None
    return rows[1:]


def _depth_first(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Following one path as far as it goes keeps few lines open."""
    sorter = TopologicalSorter(parents)
    sorter.prepare()
    position = {task: number for number, task in enumerate(parents)}
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready += sorted(sorter.get_ready(), key=position.__getitem__, reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return order


def _row(lanes: list[str | None], own: int, joined: list[int], ending: list[int]) -> str:
    left, right = min([own, *joined]), max([own, *joined])
    cells = []
    for lane, owner in enumerate(lanes):
        if lane == own:
            cell = "●"
        elif lane in joined:
            cell = _JUNCTIONS[True, lane not in ending, lane > left, lane < right]
        else:
            cell = "│" if owner else "─" if left < lane < right else " "
        cells.append(cell + ("─" if left <= lane < right else " "))
    return "".join(cells)
