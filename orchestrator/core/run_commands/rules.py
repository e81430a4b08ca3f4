"""The rules by which clear, mark and cancel choose and change the task instances of a run."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.records import UNMAPPED
from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FAILED_STATES, FINAL_STATES, TaskState
from orchestrator.core.wording import listed

# The `cause` of a task that was skipped because its whole run was stopped.
RUN_STOPPED = "(run)"
_ABOUT_TO_START = (TaskState.SCHEDULED, TaskState.QUEUED)


def select(graph: Graph, instances: Iterable[Instance], selection: Selection) -> list[Instance]:
    """Return the instances that a selection names."""
    instances = _in_place(graph, instances)
    if selection.indexed:
        return _select_each(graph, instances, selection)
    if selection.name is None and selection.map_index is not None:
        raise BadInput("A map index needs the task that it belongs to.")
    if selection.name is not None:
        named = {task_id for name in selection.names for task_id in graph.members(name)}
        index = selection.map_index
        if index is not None and not any(
            i.task_id in named and i.map_index == index for i in instances
        ):
            raise NotFound(f"{listed(selection.names)} has no map index {index} in this run.")
        indexes = None if index is None else {index}
        instances = _with_relatives(graph, instances, selection, named, indexes)
    if selection.only_failed:
        instances = [i for i in instances if i.state in FAILED_STATES or i.cause == RUN_STOPPED]
    if selection.only_running:
        instances = [i for i in instances if i.state is TaskState.RUNNING]
    return instances


def _with_relatives(
    graph: Graph,
    instances: list[Instance],
    selection: Selection,
    named: set[str],
    indexes: set[int] | None,
) -> list[Instance]:
    """Return the named tasks at these indexes, with what the selection adds above and below."""
    scopes = {graph.tasks[task_id].mapped_by for task_id in named} - {None}
    tasks = named | graph.descendants(named) if selection.downstream else named
    tasks = tasks | graph.ancestors(named) if selection.upstream else tasks

    def is_chosen(instance: Instance) -> bool:
        if instance.task_id not in tasks:
            return False
        if indexes is None or graph.tasks[instance.task_id].mapped_by not in scopes:
            return True
        return instance.map_index in indexes or instance.map_index == UNMAPPED

    return list(filter(is_chosen, instances))


def _select_each(graph: Graph, instances: list[Instance], selection: Selection) -> list[Instance]:
    """Return what `name` selects, and each of the single instances that the run has."""
    whole, wanted = replace(selection, name=selection.names, indexed=()), set(selection.indexed)
    reached = [i for i in instances if (i.task_id, i.map_index) in wanted]
    if selection.upstream or selection.downstream:
        by_task = defaultdict(set)
        for instance in reached:
            by_task[instance.task_id].add(instance.map_index)
        for task_id, indexes in by_task.items():
            reached += _with_relatives(graph, instances, selection, {task_id}, indexes)
    in_any_state = replace(whole, name=None, map_index=None)
    chosen = {*select(graph, instances, whole), *select(graph, set(reached), in_any_state)}
    return [instance for instance in instances if instance in chosen]


def _in_place(graph: Graph, instances: Iterable[Instance]) -> list[Instance]:
    """Return the instances that belong to `graph`, which may be newer than the run's code."""
    return [i for i in instances if i.state is not TaskState.REMOVED and _fits(graph, i)]


def _fits(graph: Graph, instance: Instance) -> bool:
    return has_place(graph, instance.task_id, instance.map_index)


def has_place(graph: Graph, task_id: str, map_index: int) -> bool:
    """Whether the graph has a task, mapped if need be, that such an instance can stand for."""
    task = graph.tasks.get(task_id)
    return task is not None and (task.mapped_by is not None or map_index == UNMAPPED)


def to_clear(graph: Graph, instances: list[Instance], selection: Selection) -> list[Instance]:
    """Return the selection, with the setups that it needs again and the teardowns of those."""
    chosen = select(graph, instances, selection)
    tasks = {instance.task_id for instance in chosen}
    setups = {setup for task_id in tasks for setup in graph.setups_above.get(task_id, ())}
    setups |= {task_id for task_id in tasks if graph.tasks[task_id].is_setup}
    teardowns = {teardown for setup in setups for teardown in graph.teardowns_of(setup)}
    extra = (setups | teardowns) - tasks
    scopes = {graph.tasks[task_id].mapped_by for task_id in tasks}
    indexes = {instance.map_index for instance in chosen}

    def is_needed(instance: Instance) -> bool:
        """A selection within one mapped group needs only those of its own indexes."""
        is_paired = scopes == {graph.tasks[instance.task_id].mapped_by} and UNMAPPED not in indexes
        return not is_paired or instance.map_index in indexes or instance.map_index == UNMAPPED

    return chosen + [i for i in _in_place(graph, instances) if i.task_id in extra and is_needed(i)]


def to_reconsider(
    graph: Graph, instances: list[Instance], marked: list[Instance]
) -> list[Instance]:
    """Return the instances that never ran because of the state that a mark replaces."""
    below = graph.descendants({instance.task_id for instance in marked})
    chosen = set(marked)
    return [
        instance
        for instance in instances
        if instance.task_id in below and instance not in chosen
        # In a run that Airflow made, none has a cause.
        if instance.cause is not None or instance.state is TaskState.UPSTREAM_FAILED
    ]


def failed_below(graph: Graph, instances: list[Instance], marked: Selection) -> list[Instance]:
    """Return what Airflow clears after a mark, also if that has only just failed it."""
    tasks = {task_id for name in marked.names for task_id in graph.members(name)}
    tasks |= {task_id for task_id, _ in marked.indexed}
    below = graph.descendants(tasks) - tasks
    return [i for i in instances if i.task_id in below and i.state in FAILED_STATES]


def reset(instance: Instance, graph: Graph) -> None:
    """Make an instance undecided again, with a fresh allowance of retries."""
    _revoke(instance, TaskState.PENDING, None, None)
    instance.length, instance.skips = None, ()
    instance.renew_retries(graph.tasks[instance.task_id].retry.retries)


def force(instance: Instance, state: TaskState, reason: str, now: datetime) -> None:
    """Put an instance into a final state, whatever it is doing."""
    _revoke(instance, state, reason, instance.ended_at or now)


def abandon(instance: Instance, reason: str, now: datetime) -> None:
    """Skip an instance because its whole run is stopped."""
    force(instance, TaskState.SKIPPED, reason, now)
    instance.cause = RUN_STOPPED


def unfinished(instances: Iterable[Instance]) -> list[Instance]:
    return [instance for instance in instances if instance.state not in FINAL_STATES]


def cut_short(graph: Graph, instances: Iterable[Instance]) -> list[Instance]:
    """Return the instances that fail_fast stops.

    As in Airflow, what lies below the failure is skipped like all the rest.
    """
    return [
        instance
        for instance in instances
        if instance.state not in FINAL_STATES or instance.state is TaskState.UPSTREAM_FAILED
        if not graph.tasks[instance.task_id].is_teardown
    ]


def obsolete(graph: Graph, instances: Iterable[Instance]) -> list[Instance]:
    """Return the instances that a new version of the DAG has no place for."""
    return [instance for instance in instances if not _fits(graph, instance)]


def revived(graph: Graph, instances: Iterable[Instance]) -> list[Instance]:
    """Return the removed instances that a new version of the DAG has a place for again."""
    by_task: dict[str, list[Instance]] = {}
    for instance in instances:
        by_task.setdefault(instance.task_id, []).append(instance)
    return [
        first
        for group in by_task.values()
        if all(instance.state is TaskState.REMOVED for instance in group)
        and _fits(graph, first := min(group, key=lambda instance: instance.map_index))
    ]


def withdraw(
    graph: Graph, instances: Iterable[Instance], changed: Iterable[Instance], *, new_code: bool
) -> list[Instance]:
    """Make the tasks undecided again that were ready because of what has changed.

    One that sleeps keeps its delay, and is judged when it wakes.
    """
    sources = {instance.task_id for instance in changed}
    below = graph.tasks.keys() if new_code else graph.descendants(sources)
    withdrawn = [i for i in instances if i.task_id in below and i.state in _ABOUT_TO_START]
    for instance in withdrawn:
        instance.state = TaskState.PENDING
    return withdrawn


def missing(graph: Graph, instances: Iterable[Instance]) -> list[TaskSpec]:
    """Return the tasks of a new version of the DAG that no instance can stand for."""
    present = {instance.task_id for instance in instances if _fits(graph, instance)}
    return [task for task in graph.spec.tasks if task.task_id not in present]


def placeholders(tasks: Iterable[TaskSpec]) -> list[Instance]:
    """Make an undecided instance of each task."""
    return [Instance(task.task_id, max_tries=task.retry.retries) for task in tasks]


def _revoke(instance: Instance, state: TaskState, why: str | None, end: datetime | None) -> None:
    """Set an instance's state and take away its token, which stops any attempt of it."""
    instance.state, instance.reason, instance.cause, instance.ended_at = state, why, None, end
    instance.token, instance.reschedules = None, 0
