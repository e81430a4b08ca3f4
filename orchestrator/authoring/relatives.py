"""The tasks before and after a task or a group."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.authoring.operator import BaseOperator


class Relatives:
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
