"""Draws a graph for the terminal: a row for each task, and a line from it to its last child."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

_MOST_COLUMNS = 24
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
    """Return rows of lines, each with its task or None. If too wide, the rows have no lines."""
    children_left = Counter(parent for above in parents.values() for parent in above)
    order = _depth_first(parents)
    columns: list[str | None] = []
    rows: list[tuple[str, str | None]] = []
    for task in order:
        rows.append((" ".join("│" if owner else " " for owner in columns), None))
        children_left.subtract(parents[task])
        joined = [columns.index(parent) for parent in parents[task]]
        ending = [column for column in joined if not children_left[columns[column] or ""]]
        if not ending and None not in columns:
            columns.append(None)
        if len(columns) > _MOST_COLUMNS:
            return [("", task) for task in order]
        own = min(ending) if ending else columns.index(None)
        rows.append((_row(columns, own, joined, ending), task))
        for column in ending:
            columns[column] = None
        columns[own] = task if children_left[task] else None
    return rows[1:]


def _depth_first(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Order the tasks by following one path as far as it goes, which keeps few lines open."""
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


def _row(columns: list[str | None], own: int, joined: list[int], ending: list[int]) -> str:
    left, right = min([own, *joined]), max([own, *joined])
    cells = []
    for column, owner in enumerate(columns):
        if column == own:
            cell = "●"
        elif column in joined:
            cell = _JUNCTIONS[True, column not in ending, column > left, column < right]
        else:
            cell = "│" if owner else "─" if left < column < right else " "
        cells.append(cell + ("─" if left <= column < right else " "))
    return "".join(cells)
