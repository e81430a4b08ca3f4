"""A DAG with some of its groups folded into one box."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from orchestrator.core.spec.dag import TaskSpec, TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.wording import number_of
from orchestrator.web.drawing.labels import labels_of, shorten


@dataclass(eq=False)
class Item:
    """A task, or a group. Tasks and groups share one space of ids."""

    id: str
    label: str
    depth: int
    task: TaskSpec | None = None
    is_open: bool = False
    tooltip: str = ""
    members: list[str] = field(default_factory=list)  # every task within, or the task itself
    inside: list["Item"] = field(default_factory=list)

    @property
    def caption(self) -> str:
        if self.task is None:
            return number_of(len(self.members), "task")
        role = "setup" if self.task.is_setup else "teardown" if self.task.is_teardown else None
        unusual = self.task.trigger_rule is not TriggerRule.ALL_SUCCESS
        return role or (self.task.trigger_rule if unusual else shorten(self.task.operator))


class Link(NamedTuple):
    """An edge between two boxes."""

    source: str
    target: str
    label: str


@dataclass(eq=False)
class Folded:
    """What shows of a DAG: its outermost items, and the edges between the boxes."""

    top: list[Item]
    links: list[Link]
    closed: dict[str, list[str]] = field(default_factory=dict)  # every closed group's tasks

    def items(self) -> Iterator[Item]:
        """All that shows, each group before what it holds."""
        waiting = self.top[::-1]
        while waiting:
            yield (item := waiting.pop())
            waiting += item.inside[::-1]

    def lineages(self) -> dict[str, tuple[str, ...]]:
        """For each item, the groups around it from the outside in, and then itself."""
        found: dict[str, tuple[str, ...]] = {item.id: (item.id,) for item in self.top}
        for group in self.items():
            found.update((item.id, (*found[group.id], item.id)) for item in group.inside)
        return found

    def boxes(self) -> list[Item]:
        """The tasks and the closed groups."""
        return [item for item in self.items() if not item.is_open]


def fold(graph: Graph, open_groups: Collection[str]) -> Folded:
    """Work out what shows of a graph when only these groups are open."""
    return _fold(graph, frozenset(open_groups))


@lru_cache(maxsize=64)
def _fold(graph: Graph, open_groups: frozenset[str]) -> Folded:
    specs = {group.group_id: group for group in graph.spec.groups}
    root = Item("", "", -1, is_open=True)
    groups: dict[str, Item] = {}

    def enter(group_id: str | None, task_id: str) -> Item:
        """The innermost group that shows."""
        if group_id is None:
            return root
        spec = specs[group_id]
        if not (outer := enter(spec.parent, task_id)).is_open:
            return outer
        if group_id not in groups:
            is_open = group_id in open_groups
            groups[group_id] = Item(
                group_id, spec.label, outer.depth + 1, None, is_open, spec.tooltip
            )
            outer.inside.append(groups[group_id])
        groups[group_id].members.append(task_id)
        return groups[group_id]

    box_of = {}
    for task_id in _reading_order(graph):
        task = graph.tasks[task_id]
        around = enter(task.group, task_id)
        box_of[task_id] = task_id if around.is_open else around.id
        if around.is_open:
            around.inside.append(_task_item(task, around))
    folded = Folded(root.inside, _links(graph, box_of))
    _shorten_labels(list(folded.items()))
    folded.closed = _closed_around(graph, open_groups)
    return folded


def _closed_around(graph: Graph, open_groups: Collection[str]) -> dict[str, list[str]]:
    parents = {group.group_id: group.parent for group in graph.spec.groups}
    closed = defaultdict(list)
    for task in graph.spec.tasks:
        group = task.group
        while group is not None:
            if group not in open_groups:
                closed[group].append(task.task_id)
            group = parents[group]
    return dict(closed)


def _shorten_labels(items: list[Item]) -> None:
    labels = labels_of(item.label for item in items)
    for item in items:
        is_mapped = item.task is not None and item.task.mapped_by is not None
        item.label = labels[item.label] + " [ ]" * is_mapped


def _reading_order(graph: Graph) -> Iterator[str]:
    """Yield the task ids with parents first, and otherwise as the file has them."""
    position = {task_id: number for number, task_id in enumerate(graph.tasks)}
    sorter = TopologicalSorter(graph.parents)
    sorter.prepare()
    ready: list[tuple[int, str]] = []
    while sorter.is_active():
        for task_id in sorter.get_ready():
            heapq.heappush(ready, (position[task_id], task_id))
        _, task_id = heapq.heappop(ready)
        sorter.done(task_id)
        yield task_id


def task_items(tasks: Iterable[TaskSpec]) -> list[Item]:
    """Items for tasks that are in no drawing."""
    _shorten_labels(items := [_task_item(task) for task in tasks])
    return items


def _task_item(task: TaskSpec, around: Item | None = None) -> Item:
    name = task.display_name or task.task_id.removeprefix(f"{around.id}." if around else "")
    return Item(task.task_id, name, around.depth + 1 if around else 0, task, members=[task.task_id])


def _links(graph: Graph, box_of: dict[str, str]) -> list[Link]:
    texts = {(label.upstream, label.downstream): label.text for label in graph.spec.edge_labels}
    labels: dict[tuple[str, str], str] = {}
    for task_id in graph.order:
        for parent in graph.parents[task_id]:
            ends = box_of[parent], box_of[task_id]
            if ends[0] != ends[1] and not labels.get(ends):
                labels[ends] = shorten(texts.get((parent, task_id), ""))
    return [Link(*ends, label) for ends, label in labels.items()]
