"""TaskGroup: tasks that share a prefix and defaults, and can be ordered as one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, Self

from orchestrator.authoring.attributes import INTERNAL, overridable_property, unsupported_attributes
from orchestrator.authoring.exceptions import AirflowException, NodeNotFound, Unsupported
from orchestrator.authoring.graph import scope
from orchestrator.authoring.graph.dependencies import Linkable, Relatives
from orchestrator.authoring.graph.ids import check_id
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.core.spec.dag import Dialect

if TYPE_CHECKING:
    from collections.abc import Sequence

    from orchestrator.authoring.dag.dag import DAG
    from orchestrator.authoring.tasks.base_operator import BaseOperator
    from orchestrator.authoring.tasks.expansion import Expansion


@unsupported_attributes(
    "task_group",
    {
        "Mark the tasks in it.": "as_setup as_teardown",
        INTERNAL: "create_root serialize_for_task_group update_relative",
    },
)
class TaskGroup(Linkable, Relatives, LoggingMixin):
    """A group of tasks and other groups. The one without an id is a DAG's root."""

    _expansion: Expansion | None = None

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: DAG | None = None,
        default_args: Mapping[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        dag = dag or scope.current_dag(parent_group)
        if dag is None:
            raise AirflowException(
                f"Group {group_id!r} is in no DAG. Create it inside `with DAG(...):`, or pass dag=."
            )
        self.dag: DAG = dag
        self.prefix_group_id = prefix_group_id
        self.default_args = dict(default_args or {})
        self.tooltip = tooltip
        self.ui_color = ui_color
        self.ui_fgcolor = ui_fgcolor
        self.group_display_name = group_display_name
        self.doc_md = doc_md
        self.add_suffix_on_collision = add_suffix_on_collision
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        # What was put directly before and after the group itself.
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()
        self.upstream_group_ids: set[str | None] = set()
        self.downstream_group_ids: set[str | None] = set()
        self._waits_for: list[BaseOperator] = []
        self.group_id = self._name = group_id
        self.parent_group: TaskGroup | None = None
        self._mapped_group: TaskGroup | None = None
        if group_id is not None or hasattr(dag, "task_group"):
            parent = parent_group or scope.current_group(dag)
            self._join(parent, check_id("group_id", group_id), add_suffix_on_collision)

    @property
    def _group_id(self) -> str | None:
        """Airflow's name for its id without the prefix, which the OpenLineage provider reads."""
        return self._name

    def _join(self, parent: TaskGroup, name: str, add_suffix: bool) -> None:
        if "." in name:
            raise ValueError(f"group_id {name!r} must not contain a dot.")
        if add_suffix:
            # Airflow 2 looks for the name without its prefix, so it numbers only outer groups.
            prefix = parent.child_id("") if self.dag.dialect is Dialect.AIRFLOW_3 else ""
            name = self.dag._numbering.free(name, prefix)
        self._name = name
        self.group_id = parent.child_id(name)
        self.parent_group = parent
        self._mapped_group = parent._mapped_group
        self.default_args = {**parent.default_args, **self.default_args}
        self.dag._claim_id(self.group_id, scope.current_line())
        self.dag.task_group_dict[self.group_id] = parent.children[self.group_id] = self

    def _map_over(self, expansion: Expansion) -> None:
        if self._mapped_group:
            raise Unsupported(
                f"Group {self.group_id!r} is mapped inside the mapped group "
                f"{self._mapped_group.group_id!r}. Mapping does not nest: make one flat list in a "
                "task, and map over that."
            )
        self._expansion = expansion
        self._mapped_group = self

    def add(self, task: BaseOperator) -> BaseOperator:
        if isinstance(task, TaskGroup):
            raise TypeError("add() takes a task. To nest a group, give it parent_group=.")
        if (old := task.task_group) is not None and task._dag is self.dag:
            if not (old.is_root or old is self):
                raise AirflowException(
                    f"{task.task_id!r} is in the group {old.group_id!r} already."
                )
            del old.children[task.task_id]
        else:
            if self.prefix_group_id and self.group_id:
                task.task_id = check_id("task_id", self.child_id(task.task_id))
            self.dag._register(task)
        task.task_group = self
        self.children[task.task_id] = task
        return task

    def __enter__(self) -> Self:
        scope.dags.append(self.dag)
        scope.groups.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.groups.pop()
        scope.dags.pop()

    def __iter__(self) -> Iterator[BaseOperator]:
        return self.iter_tasks()

    def __getitem__(self, label: str) -> BaseOperator | TaskGroup:
        return self.get_child_by_label(label)

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"

    @property
    def is_root(self) -> bool:
        return self.parent_group is None

    @property
    def task_group(self) -> TaskGroup | None:
        return self.parent_group

    @property
    def node_id(self) -> str | None:
        return self.group_id

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id

    @property
    def label(self) -> str | None:
        return self.group_display_name or self._name

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.prefix_group_id and self.group_id else label

    def get_child_by_label(self, label: str) -> BaseOperator | TaskGroup:
        if self.child_id(label) not in self.children:
            raise NodeNotFound(f"Group {self.group_id!r} has no task or group {label!r}.")
        return self.children[self.child_id(label)]

    def has_dag(self) -> bool:
        return True

    def get_dag(self) -> DAG:
        return self.dag

    @overridable_property
    def upstream_join_id(self) -> str:
        return f"{self.group_id}.upstream_join_id"

    @overridable_property
    def downstream_join_id(self) -> str:
        return f"{self.group_id}.downstream_join_id"

    @overridable_property
    def used_group_ids(self) -> set[str | None]:
        return {None, *self.dag._id_lines}

    def iter_mapped_task_groups(self) -> Iterator[TaskGroup]:
        return iter([self._mapped_group] if self._mapped_group else [])

    def hierarchical_alphabetical_sort(self) -> list[BaseOperator | TaskGroup]:
        by_name = [self.children[name] for name in sorted(self.children)]
        return sorted(by_name, key=lambda child: not isinstance(child, TaskGroup))

    def topological_sort(self) -> list[BaseOperator | TaskGroup]:
        """Its children, each after those that it waits for."""
        members = {
            name: list(child) if isinstance(child, TaskGroup) else [child]
            for name, child in self.children.items()
        }
        holder = {task.task_id: name for name, tasks in members.items() for task in tasks}
        order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(members, ()))
        for name, tasks in members.items():
            before = {holder.get(id, name) for task in tasks for id in task.upstream_task_ids}
            order.add(name, *sorted(before - {name}))
        return [self.children[name] for name in order.static_order()]

    def get_task_group_dict(self) -> dict[str | None, TaskGroup]:
        groups = {self.group_id: self}
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                groups.update(child.get_task_group_dict())
        return groups

    def iter_tasks(self) -> Iterator[BaseOperator]:
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                yield from child.iter_tasks()
            else:
                yield child

    def has_task(self, task: BaseOperator) -> bool:
        group = task.task_group
        while group is not None and group is not self:
            group = group.parent_group
        return group is self

    @property
    def roots(self) -> list[BaseOperator]:
        tasks = {task.task_id: task for task in self}
        return [task for task in tasks.values() if tasks.keys().isdisjoint(task.upstream_task_ids)]

    @property
    def leaves(self) -> list[BaseOperator]:
        """The last tasks that do work: what follows a group does not wait for its teardowns."""
        tasks = {task.task_id: task for task in self}

        def children(task: BaseOperator) -> list[BaseOperator]:
            return [tasks[id] for id in task.downstream_task_ids if id in tasks]

        def only_teardowns_follow(task: BaseOperator) -> bool:
            after = children(task)
            return all(child.is_teardown for child in after) and (
                not after or any(map(only_teardowns_follow, after))
            )

        return [
            task
            for task in tasks.values()
            if not task.is_teardown
            and only_teardowns_follow(task)
            and not (task.is_setup and children(task))
        ]

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)

    def _sources(self) -> Sequence[BaseOperator]:
        # In Airflow 3, `a >> empty_group >> b` puts b after a.
        if (leaves := self.leaves) or self.dag.dialect is Dialect.AIRFLOW_2:
            return leaves
        return list(self._waits_for)

    def _follows(self, other: Linkable, sources: Sequence[BaseOperator]) -> None:
        self._waits_for += (task for task in sources if task._dag)
        if isinstance(other, TaskGroup):
            self.upstream_group_ids.add(other.group_id)
        else:
            self.upstream_task_ids.update(task.task_id for task in sources)

    def _precedes(self, other: Linkable) -> None:
        if isinstance(other, TaskGroup):
            self.downstream_group_ids.add(other.group_id)
        else:
            self.downstream_task_ids.update(task.task_id for task in other.roots)

    def _enclosing_group(self) -> TaskGroup | None:
        return self.parent_group
