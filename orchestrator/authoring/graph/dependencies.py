"""Ordering tasks with `>>`, `<<`, `Label` and `chain`, and finding what is before or after one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeVar

from orchestrator.authoring.exceptions import InvalidGraph
from orchestrator.authoring.graph import scope

if TYPE_CHECKING:
    from orchestrator.authoring.graph.task_group import TaskGroup
    from orchestrator.authoring.tasks.base_operator import BaseOperator

T = TypeVar("T")


class Linkable:
    """What can stand beside `>>`: edges arrive at its roots and leave from its leaves."""

    @property
    def roots(self) -> Sequence[BaseOperator]:
        raise NotImplementedError

    @property
    def leaves(self) -> Sequence[BaseOperator]:
        raise NotImplementedError

    def set_downstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        for other in linkables(task_or_task_list):
            if isinstance(other, Label):
                other.set_upstream(self)
            else:
                _connect(self, other, edge_modifier)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        for other in linkables(task_or_task_list):
            if isinstance(other, Label):
                other.set_downstream(self)
            else:
                _connect(other, self, edge_modifier)

    def __rshift__(self, other: T) -> T:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: T) -> T:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Any) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Any) -> Self:
        self.set_downstream(other)
        return self

    def _sources(self) -> Sequence[BaseOperator]:
        """The tasks that whatever follows this must wait for."""
        return self.leaves

    def _follows(self, other: Linkable, sources: Sequence[BaseOperator]) -> None:
        """Note what was put before this, with its `_sources`. Only a group keeps that."""

    def _precedes(self, other: Linkable) -> None:
        """Note what was put after this. Only a group keeps that."""

    def _enclosing_group(self) -> TaskGroup | None:
        return self.roots[0].task_group


def linkables(value: Any) -> Sequence[Linkable]:
    """Check one side of `>>`, and return it as a sequence."""
    if isinstance(value, Linkable):
        return (value,)
    items = value if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
    for item in items:
        if not isinstance(item, Linkable):
            raise TypeError(f"Only tasks, groups and lists of them can be ordered, {_not(item)}")
    return items


def _not(item: object) -> str:
    """The end of the error message for something that cannot be ordered."""
    if item is None:
        return "not None. Does a function that builds a task lack its `return`?"
    if callable(item) and (name := getattr(item, "__name__", None)):
        return f"not {name} itself. Did you mean to call it: {name}()?"
    if isinstance(item, list | tuple):
        return "not a list inside a list."
    return f"not {type(item).__name__} {item!r:.60}."


def _connect(upstream: Linkable, downstream: Linkable, label: Label | None) -> None:
    sources, targets = upstream._sources(), downstream.roots
    downstream._follows(upstream, sources)
    upstream._precedes(downstream)
    line = scope.current_line()
    for source in sources:
        for target in targets:
            dag = source._dag or target._dag
            if dag is None:
                raise InvalidGraph(
                    f"Neither {source.task_id!r} nor {target.task_id!r} is in a DAG. "
                    "Create them inside `with DAG(...):`, or pass dag=."
                )
            dag.add_edge(source, target, line, label.label if label else None)


class Label(Linkable):
    """Text on the edges that pass through it: `a >> Label("why") >> b`."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self._before: list[Linkable] = []
        self._after: list[Linkable] = []

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for node in self._after for task in node.roots]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for node in self._before for task in node.leaves]

    def set_downstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        added = linkables(task_or_task_list)
        self._after += added
        for node in _widened(self._before, added):
            node.set_downstream(added, self)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        added = linkables(task_or_task_list)
        self._before += added
        for node in _widened(self._after, added):
            node.set_upstream(added, self)


def _widened(held: list[Linkable], added: Sequence[Linkable]) -> list[Linkable]:
    """Replace a task by its group where a labelled edge crosses that, as Airflow does."""
    if len({node._enclosing_group() for node in (*held, *added)}) < 2:
        return held
    far_ends = [task for node in added for task in node.roots]

    def widen(node: Linkable) -> Linkable:
        group = node._enclosing_group()
        if group is None or group.is_root or hasattr(node, "children"):
            return node
        return node if any(map(group.has_task, far_ends)) else group

    return list(map(widen, held))


def chain(*tasks: Any) -> None:
    """Run each after the one before. Two lists in a row are joined pair by pair."""
    for before, after in pairwise(tasks):
        if isinstance(before, Linkable):
            before.set_downstream(after)
        elif isinstance(after, Linkable):
            after.set_upstream(before)
        elif not (isinstance(before, list | tuple) and isinstance(after, list | tuple)):
            cross_downstream(before, after)  # says what is wrong with them
        elif len(before) == len(after):
            for source, target in zip(before, after, strict=True):
                cross_downstream(source, target)
        else:
            raise InvalidGraph(
                f"chain() joins two lists pair by pair, but one has {len(before)} tasks and the "
                f"next {len(after)}. chain_linear() joins each task to all of the next list."
            )


def chain_linear(*elements: Any) -> None:
    """Run everything in each element after everything in the one before."""
    if len(elements) < 2:
        raise ValueError("chain_linear() needs two or more arguments. Is a * missing?")
    for before, after in pairwise(elements):
        cross_downstream(before, after)


def cross_downstream(from_tasks: Any, to_tasks: Any) -> None:
    """Run each of `to_tasks` after all of `from_tasks`."""
    for source in linkables(from_tasks):
        source.set_downstream(to_tasks)


class Relatives:
    """The methods that list the tasks before and after a task or a group."""

    upstream_task_ids: set[str]
    downstream_task_ids: set[str]
    dag: Any

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives()

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[id] for id in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False, depth: int | None = None) -> set[str]:
        if depth is not None and depth < 0:
            raise ValueError(f"depth must not be negative, not {depth}.")
        found: set[str] = set()
        level = self.get_direct_relative_ids(upstream)
        while level and depth != 0:
            found |= level
            tasks = (self.dag.task_dict[id] for id in level)
            level = {id for task in tasks for id in task.get_direct_relative_ids(upstream)} - found
            depth = depth and depth - 1
        return found

    def get_flat_relatives(
        self, upstream: bool = False, depth: int | None = None
    ) -> list[BaseOperator]:
        ids = self.get_flat_relative_ids(upstream, depth)
        return [self.dag.task_dict[id] for id in sorted(ids)]

    def get_upstreams_follow_setups(self, depth: int | None = None) -> Iterator[BaseOperator]:
        """All that comes before it, with the teardowns of the setups among that."""
        for task in self.get_flat_relatives(True, depth):
            yield task
            yield from self._teardowns_of(task)

    def get_upstreams_only_setups(self) -> Iterator[BaseOperator]:
        """The setups before it that are not torn down before it, or beside it."""
        after = self.get_flat_relative_ids()
        for task in self.get_flat_relatives(upstream=True):
            ends = {each.task_id for each in task.downstream_list if each.is_teardown}
            if task.is_setup and (not ends or ends & after):
                yield task

    def get_upstreams_only_setups_and_teardowns(self) -> Iterator[BaseOperator]:
        for setup in self.get_upstreams_only_setups():
            yield setup
            yield from self._teardowns_of(setup)

    def _teardowns_of(self, task: BaseOperator) -> list[BaseOperator]:
        after = task.downstream_list if task.is_setup else []
        return [each for each in after if each.is_teardown and each != self]
