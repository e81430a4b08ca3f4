"""Marking tasks as setups and teardowns, and `with setup >> teardown:` blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from orchestrator.authoring.exceptions import InvalidGraph
from orchestrator.authoring.graph import scope
from orchestrator.authoring.graph.dependencies import Linkable, cross_downstream, linkables
from orchestrator.authoring.states import TriggerRule

if TYPE_CHECKING:
    from orchestrator.authoring.tasks.base_operator import BaseOperator


class SetupBlock:
    """An open `with` block, whose tasks run after its setups and before its teardowns."""

    def __init__(self, ends: Iterable[Linkable]) -> None:
        self.ends = [task for end in ends for task in end.roots]
        self.members: list[BaseOperator] = []
        self.inner_ends: list[BaseOperator] = []  # of the blocks inside this one

    def add_task(self, task: Linkable) -> None:
        self.members += task.roots

    def __enter__(self) -> Self:
        for task in self.ends:
            if not (task.is_setup or task.is_teardown):
                raise InvalidGraph(
                    f"{task.task_id!r} cannot open a `with` block: it is no setup or teardown."
                )
        scope.setup_blocks.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.setup_blocks.pop()
        setups = [task for task in self.ends if task.is_setup]
        teardowns = [task for task in self.ends if task.is_teardown]
        setups, teardowns = (
            setups or [up for end in teardowns for up in end.upstream_list if up.is_setup],
            teardowns
            + [down for end in setups for down in end.downstream_list if down.is_teardown],
        )
        work = [task for task in self.members if not (task.is_setup or task.is_teardown)]
        tasks = work + [task for task in self.inner_ends if task not in (*setups, *teardowns)]
        first, last = _outermost(tasks, upstream=True), _outermost(tasks, upstream=False)
        cross_downstream(setups, first)
        cross_downstream(last, teardowns)
        if scope.setup_blocks:
            scope.setup_blocks[-1].inner_ends += (setups or first) + (teardowns or last)


def _outermost(tasks: list[BaseOperator], upstream: bool) -> list[BaseOperator]:
    """The tasks with no neighbour on that side; or failing that, with none among these tasks."""
    ids = {task.task_id for task in tasks}
    neighbours = {task: task.get_direct_relative_ids(upstream) for task in tasks}
    unattached = [task for task in tasks if not neighbours[task]]
    return unattached or [task for task in tasks if ids.isdisjoint(neighbours[task])]


class TaskReference(Linkable):
    """A task or its result, either of which can be made a setup or a teardown."""

    def as_setup(self) -> Self:
        for task in self.roots:
            if task.is_teardown:
                raise ValueError(f"{task.task_id!r} is a teardown, so it cannot be a setup.")
            task.is_setup = True
        return self

    def as_teardown(
        self, *, setups: Any = None, on_failure_fail_dagrun: bool | None = None
    ) -> Self:
        for task in self.roots:
            if task.is_setup:
                raise ValueError(f"{task.task_id!r} is a setup, so it cannot be a teardown.")
            task.is_teardown = True
            task.trigger_rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
        for setup in linkables(() if setups is None else setups):
            for task in setup.roots:
                task.as_setup().set_downstream(self)
        return self

    def __enter__(self) -> SetupBlock:
        self._block = SetupBlock([self])
        return self._block.__enter__()

    def __exit__(self, *error: object) -> None:
        self._block.__exit__(*error)


class context_wrapper(list[Linkable]):
    """A list of setups or teardowns that can open a `with` block."""

    def __enter__(self) -> SetupBlock:
        self._block = SetupBlock(self)
        return self._block.__enter__()

    def __exit__(self, *error: object) -> None:
        self._block.__exit__(*error)
