"""Answers questions about a DAG's shape, such as what lies below a task."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import TopologicalSorter

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.spec.dag import DagSpec, TaskSpec, WeightRule
from orchestrator.core.spec.overrides import Overrides, overridden


class Graph:
    """A `DagSpec` with its edges indexed. One serves every run of a DAG version."""

    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec
        self.tasks: dict[str, TaskSpec] = {task.task_id: task for task in spec.tasks}
        self.parents: dict[str, Sequence[str]] = {t.task_id: t.upstream for t in spec.tasks}
        self.children: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        for task in spec.tasks:
            for parent in task.upstream:
                self.children[parent].append(task.task_id)

    @cached_property
    def order(self) -> list[str]:
        """Task ids, parents first."""
        return list(TopologicalSorter(self.parents).static_order())

    def descendants(self, task_ids: Iterable[str]) -> set[str]:
        return _reachable(task_ids, self.children)

    def ancestors(self, task_ids: Iterable[str]) -> set[str]:
        return _reachable(task_ids, self.parents)

    def task_with(self, task_id: str, overrides: Overrides | None) -> TaskSpec:
        """A task's spec as it holds for an instance. Overrides from other code may not count."""
        return overridden(self.tasks[task_id], overrides if self.spec.has_overrides else None)

    def members(self, name: str) -> list[str]:
        """Return the task of that id, or every task in the group of that id."""
        if name in self.tasks:
            return [name]
        inner: dict[str, list[str]] = {group.group_id: [] for group in self.spec.groups}
        if name not in inner:
            hint = did_you_mean(name, [*self.tasks, *inner])
            raise NotFound(f"DAG {self.spec.dag_id!r} has no task or group {name!r}.{hint}")
        for group in self.spec.groups:
            if group.parent is not None:
                inner[group.parent].append(group.group_id)
        groups = {name} | _reachable([name], inner)
        return [task.task_id for task in self.spec.tasks if task.group in groups]

    @cached_property
    def leaves(self) -> list[str]:
        """The tasks that decide a run's state. A teardown counts only if it asks to."""

        def counts(task_id: str) -> bool:
            task = self.tasks[task_id]
            return not task.is_teardown or task.on_failure_fail_dagrun

        ends = [t for t in self.tasks if counts(t) and not any(map(counts, self.children[t]))]
        return ends or [task_id for task_id in self.tasks if not self.children[task_id]]

    @cached_property
    def setups_above(self) -> dict[str, list[str]]:
        """For each task that has any, the setup tasks whose work it relies on."""
        found: dict[str, list[str]] = {}
        for setup in (task.task_id for task in self.spec.tasks if task.is_setup):
            scope = self.descendants([setup])
            if teardowns := self.teardowns_of(setup):
                scope &= self.ancestors(teardowns)
            for task_id in scope:
                if not self.tasks[task_id].is_teardown:
                    found.setdefault(task_id, []).append(setup)
        return found

    @cached_property
    def work_above(self) -> dict[str, list[str]]:
        """For each teardown, the tasks between its setups and it that are not its parents."""
        found = {}
        for teardown in (task for task in self.spec.tasks if task.is_teardown):
            setups = self.setups_of(teardown.task_id)
            between = self.descendants(setups) & self.ancestors([teardown.task_id])
            found[teardown.task_id] = sorted(between.difference(teardown.upstream))
        return found

    def setups_of(self, teardown: str) -> list[str]:
        return [parent for parent in self.parents[teardown] if self.tasks[parent].is_setup]

    def teardowns_of(self, setup: str) -> list[str]:
        return [child for child in self.children[setup] if self.tasks[child].is_teardown]

    @cached_property
    def weights(self) -> dict[str, int]:
        """Each task's priority within a run, by its `weight_rule`."""
        weights = {task.task_id: task.priority_weight for task in self.spec.tasks}
        totals = dict(weights)
        for rule, order, edges in (
            (WeightRule.DOWNSTREAM, self.order[::-1], self.children),
            (WeightRule.UPSTREAM, self.order, self.parents),
        ):
            followers = [task.task_id for task in self.spec.tasks if task.weight_rule is rule]
            if followers:
                sums = _sum_over_reachable(order, edges, weights)
                totals.update((task_id, sums[task_id]) for task_id in followers)
        return totals


def _reachable(starts: Iterable[str], edges: Mapping[str, Sequence[str]]) -> set[str]:
    seen: set[str] = set()
    frontier = list(starts)
    while frontier:
        for neighbour in edges[frontier.pop()]:
            if neighbour not in seen:
                seen.add(neighbour)
                frontier.append(neighbour)
    return seen


def _sum_over_reachable(
    order: Sequence[str], edges: Mapping[str, Sequence[str]], weights: Mapping[str, int]
) -> dict[str, int]:
    """Return, for each node, the sum of its own weight and those of all that it reaches.

    Sets are bit masks, dropped after their last use: a walk per task would be quadratic.
    """
    with_weight: dict[int, int] = {}
    uses = dict.fromkeys(order, 0)
    for position, node in enumerate(order):
        with_weight[weights[node]] = with_weight.get(weights[node], 0) | 1 << position
        for neighbour in edges[node]:
            uses[neighbour] += 1
    masks: dict[str, int] = {}
    sums: dict[str, int] = {}
    for position, node in enumerate(order):
        mask = 1 << position
        for neighbour in edges[node]:
            uses[neighbour] -= 1
            mask |= masks[neighbour] if uses[neighbour] else masks.pop(neighbour)
        if uses[node]:
            masks[node] = mask
        sums[node] = sum(w * (mask & members).bit_count() for w, members in with_weight.items())
    return sums
