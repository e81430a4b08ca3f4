"""The state machine of one run.

Tell it what became of an instance, and it settles or readies whatever follows, at a cost in
proportion to that task's children. It can be rebuilt from its instances at any moment.
"""

import math
from collections import deque
from collections.abc import Container, Iterable, Iterator
from datetime import datetime

from orchestrator.core import limits
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.task_node import Decision, TaskNode, build_nodes
from orchestrator.core.runs.trigger_rules import RUN, WAIT
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import measure
from orchestrator.core.states import FINAL_STATES, SLEEPING_STATES, RunState, RunType, TaskState

_SKIPPING = {
    "branch": "chose another path",
    "children": "short-circuited",
    "descendants": "short-circuited",
}


class RunMachine:
    """Decides which task instances of one run start, wait or end without running."""

    def __init__(
        self,
        graph: Graph,
        logical_date: datetime | None,
        run_type: RunType,
        instances: Iterable[Instance] = (),
        *,
        pause_exemptions: Container[str] | None = None,
        cancelled: bool = False,
        most_at_once: float = math.inf,
    ) -> None:
        """Rebuild a run from its stored instances, and decide whatever can be decided.

        In a paused run, a task that could run stays undecided unless it is in `pause_exemptions`.
        A run that is `cancelled` has only teardowns left, and fails whatever they do.

        From then on it judges about `most_at_once` instances until it is told to `go_on`. It never
        expands a task beyond that size: it stops for good, and `is_outgrown`.
        """
        self.graph, self._pause_exemptions, self._is_cancelled = graph, pause_exemptions, cancelled
        self.nodes = build_nodes(graph, cancelled)
        self._unfinished = 0
        self._changed: dict[Instance, None] = {}
        self._ready: list[Instance] = []
        self._waiting_on_past: list[Instance] = []
        self._to_review: deque[tuple[TaskNode, int | None]] = deque()
        self._to_skip: list[tuple[TaskNode, int]] = []
        self._most, self._allowance = most_at_once, math.inf
        self.is_outgrown = False
        self.outside_dates = _outside_dates(graph, logical_date, run_type)
        for instance in instances:
            if node := self.nodes.get(instance.task_id):
                self._add(node, instance)
        for node in self.nodes.values():
            plain = node.spec.mapped_by is None
            whole = node.instances.get(UNMAPPED)
            if not plain and 0 in node.instances and whole and whole.state is TaskState.REMOVED:
                del node.instances[UNMAPPED]  # see `_resize`
            if not node.instances or (plain and UNMAPPED not in node.instances):
                self._create(node, UNMAPPED)
            self._to_review.append((node, None))
        self._propagate()
        # A mark may have ruled out a retry or a poke, which need not wait for its time to learn so.
        for instance in [i for i in self.instances() if i.state in SLEEPING_STATES]:
            if self.nodes[instance.task_id].judge(instance.map_index).state in FINAL_STATES:
                self.wake(instance)
        self._allowance = most_at_once

    @property
    def is_behind(self) -> bool:
        """Whether it has more to judge."""
        return bool(self._to_review)

    def limit_to(self, most_at_once: float) -> None:
        self._most = self._allowance = most_at_once

    def go_on(self) -> None:
        """Judge the next instances, of those that it had no allowance left for."""
        self._allowance = self._most
        if self._to_review:
            self._propagate()

    def instances(self) -> Iterator[Instance]:
        return (i for node in self.nodes.values() for i in node.instances.values())

    def observe(self, instance: Instance, state: TaskState) -> None:
        """Take in that an attempt has moved an instance to `state`, which is stored already.

        Set the instance's results first.
        """
        self._move(self.nodes[instance.task_id], instance, state)
        self._propagate()

    def put(self, instance: Instance, state: TaskState, reason: str | None = None) -> None:
        """Move an instance to `state`, as a change that is yet to be stored."""
        self._apply(self.nodes[instance.task_id], instance, Decision(state, reason))
        self._propagate()

    def wake(self, instance: Instance) -> None:
        """Judge an instance anew when its delay is over: what lies above it may have changed."""
        node = self.nodes[instance.task_id]
        self._apply(node, instance, Decision(TaskState.PENDING))
        if node.spec.mapped_by and instance.map_index == UNMAPPED:  # it began on older code
            node.is_expanded = False
        self._to_review.append((node, instance.map_index))
        self._propagate()

    def release_from_past(self, instance: Instance) -> None:
        """Start an instance that no longer has to wait for the previous run."""
        self._begin(self.nodes[instance.task_id], instance)
        self._propagate()

    def keep_waiting_on_past(self, instance: Instance, reason: str) -> None:
        """Note why an instance still has to wait for the previous run."""
        if instance.reason != reason:
            instance.reason = reason
            self._changed[instance] = None

    def take_ready(self) -> list[Instance]:
        """Return the instances that became SCHEDULED since the last call."""
        ready, self._ready = self._ready, []
        return ready

    def take_waiting_on_past(self) -> list[Instance]:
        """Return the instances that have come to wait only for the previous run."""
        waiting, self._waiting_on_past = self._waiting_on_past, []
        return waiting

    def take_changed(self) -> list[Instance]:
        """Return the instances that it has created or changed since the last call."""
        changed, self._changed = self._changed, {}
        return list(changed)

    def result(self) -> RunState | None:
        """Return the run's final state, or None while any instance has not ended."""
        if self._unfinished:
            return None
        failed = any(self.nodes[leaf].own.failures for leaf in self.graph.leaves)
        return RunState.FAILED if failed or self._is_cancelled else RunState.SUCCESS

    def _propagate(self) -> None:
        """Judge each task that a change may affect, until nothing more changes."""
        while self._to_skip:
            self._skip_if_ruled_out(*self._to_skip.pop())
        while self._to_review and self._allowance > 0 and not self.is_outgrown:
            node, index = self._to_review.popleft()
            self._allowance -= 1
            if not node.undecided:
                node.is_expanded = True
            elif not node.is_expanded:
                self._expand(node)
            elif index is None and len(node.undecided) > max(1, self._allowance):
                self._to_review.extendleft((node, each) for each in reversed(node.undecided))
            elif index is None:
                self._allowance -= len(node.undecided) - 1
                for instance in list(node.undecided.values()):
                    self._decide(node, instance)
            elif index in node.undecided:
                self._decide(node, node.undecided[index])

    def _skip_if_ruled_out(self, node: TaskNode, index: int) -> None:
        """Skip a task on a path that was not taken, even if a failure reached it first."""
        chosen = node.instances.values() if index == UNMAPPED else [node.instances.get(index)]
        for instance in filter(None, chosen):
            if instance.state is TaskState.UPSTREAM_FAILED and (
                skip := self._forced_skip(node, index)
            ):
                self._apply(node, instance, skip)

    def _decide(self, node: TaskNode, instance: Instance) -> None:
        if skip := self._forced_skip(node, instance.map_index):
            self._apply(node, instance, skip)
        elif (verdict := node.judge(instance.map_index)) is RUN:
            if instance.is_paused(self._pause_exemptions):
                return
            if node.spec.depends_on_past and not self._is_cancelled:
                del node.undecided[instance.map_index]
                self._waiting_on_past.append(instance)
            else:
                self._begin(node, instance)
        elif verdict is not WAIT:
            self._apply(node, instance, node.explain_verdict(verdict, instance.map_index))

    def _forced_skip(self, node: TaskNode, index: int) -> Decision | None:
        """Return the skip, by dates or by a branch, that comes before the task's trigger rule."""
        if reason := self.outside_dates.get(node.spec.task_id):
            return Decision(TaskState.SKIPPED, reason)
        if by := node.ruled_out_by.get(UNMAPPED) or node.ruled_out_by.get(index):
            how = _SKIPPING.get(self.graph.tasks[by.task_id].skips or "", "skipped it")
            return Decision(TaskState.SKIPPED, f"{by.name} {how}", by.name)
        return None

    def _begin(self, node: TaskNode, instance: Instance) -> None:
        if node.spec.is_empty:
            self._apply(node, instance, Decision(TaskState.SUCCESS))
        else:
            self._apply(node, instance, Decision(TaskState.SCHEDULED))
            self._ready.append(instance)

    def _expand(self, node: TaskNode) -> None:
        """Give a mapped task its instances, or settle it if it will never have any."""
        sizing = self._forced_skip(node, UNMAPPED) or _measure(node, self.graph)
        if sizing is None:
            return
        size = max(len(node.undecided), 0 if isinstance(sizing, Decision) else sizing)
        if size > self._most:
            self.is_outgrown = True
            return
        self._allowance -= size
        node.is_expanded = True
        if isinstance(sizing, Decision):
            for instance in list(node.undecided.values()):
                self._apply(node, instance, sizing)
        else:
            self._resize(node, sizing)
            self._to_review.append((node, None))
        self._to_review.extend((c, None) for c in node.children if c.is_sibling(node))

    def _resize(self, node: TaskNode, length: int) -> None:
        """Give a mapped task `length` instances, and remove those beyond.

        A row that is reused has other arguments than in any earlier try, so its retries start anew.
        """
        node.found.clear()
        if length and (placeholder := node.instances.pop(UNMAPPED, None)):
            if 0 in node.instances:  # from earlier code, in which it was mapped as well
                self._apply(node, placeholder, Decision(TaskState.REMOVED, "it is mapped again"))
            else:
                del node.undecided[UNMAPPED]
                placeholder.map_index = 0
                placeholder.renew_retries(node.spec.retry.retries)
                node.instances[0] = node.undecided[0] = placeholder
                self._changed[placeholder] = None
        for index in range(length):
            if (instance := node.instances.get(index)) is None:
                self._create(node, index)
            elif instance.state is TaskState.REMOVED:
                instance.renew_retries(node.spec.retry.retries)
                self._apply(node, instance, Decision(TaskState.PENDING))
        for index, instance in list(node.undecided.items()):
            if not length and index <= 0:
                self._apply(node, instance, Decision(TaskState.SKIPPED, "its input is empty"))
            elif index >= length:
                self._apply(node, instance, Decision(TaskState.REMOVED, "its input got shorter"))

    def _create(self, node: TaskNode, index: int) -> None:
        instance = Instance(node.spec.task_id, index, max_tries=node.spec.retry.retries)
        self._changed[instance] = None
        self._add(node, instance)

    def _add(self, node: TaskNode, instance: Instance) -> None:
        node.instances[instance.map_index] = instance
        state, instance.state = instance.state, TaskState.REMOVED  # which counts as nothing
        self._move(node, instance, state)

    def _apply(self, node: TaskNode, instance: Instance, decision: Decision) -> None:
        instance.reason, instance.cause = decision.reason, decision.cause
        self._changed[instance] = None
        self._move(node, instance, decision.state)

    def _move(self, node: TaskNode, instance: Instance, state: TaskState) -> None:
        """Set an instance's state, update the counts, and queue the tasks that this may affect."""
        before, instance.state = instance.state, state
        index = instance.map_index
        node.found.clear()
        if state is TaskState.PENDING:
            node.undecided[index] = instance
        else:
            node.undecided.pop(index, None)
        if before is state or not (before in FINAL_STATES or state in FINAL_STATES):
            return
        self._unfinished += (before in FINAL_STATES) - (state in FINAL_STATES)
        node.own.count(before, -1)
        node.own.count(state)
        if state is TaskState.SUCCESS:
            self._rule_out(instance)
        same_index = None if index == UNMAPPED else index
        for child in node.children:
            if child.is_sibling(node):
                self._to_review.append((child, same_index))
                continue
            shape = child.outer.shape()
            child.outer.count(before, -1)
            child.outer.count(state)
            if shape != child.outer.shape():
                self._to_review.append((child, None))
        for watcher in node.watchers:
            if watcher.is_sibling(node):
                self._to_review.append((watcher, same_index))
            elif not node.own.unfinished:
                self._to_review.append((watcher, None))

    def _rule_out(self, by: Instance) -> None:
        """Note the tasks that a branch or a short circuit has skipped."""
        for task_id in by.skips:
            node = self.nodes.get(task_id)
            # One index of a mapped task reaches only its own children.
            if node and (by.map_index == UNMAPPED or by.task_id in node.spec.upstream):
                node.ruled_out_by[by.map_index] = by
                self._to_skip.append((node, by.map_index))
                self._to_review.append((node, None if by.map_index == UNMAPPED else by.map_index))


def _measure(node: TaskNode, graph: Graph) -> int | Decision | None:
    """Return how many instances a mapped task gets, or how it ends with none; None if too soon."""
    expansion = graph.spec.expansions[node.spec.mapped_by or ""]
    if not node.sources and 0 < (length := measure(expansion, {})) <= limits.MAP_LENGTH:
        return length
    endings = [ending for source in node.sources if (ending := _decision_without_input(source))]
    verdict = node.judge(UNMAPPED)
    if verdict is not RUN and verdict is not WAIT:
        endings.insert(0, node.explain_verdict(verdict, UNMAPPED))
    if endings:
        return min(endings, key=lambda ending: ending.state is TaskState.SKIPPED)
    if verdict is WAIT or any(source.own.unfinished for source in node.sources):
        return None
    length = measure(expansion, {s.spec.task_id: _result_length(s) for s in node.sources})
    if length > limits.MAP_LENGTH:
        reason = f"it would expand to {length:,} tasks, and the limit is {limits.MAP_LENGTH:,}"
        return Decision(TaskState.FAILED, reason)
    return length


def _result_length(source: TaskNode) -> int:
    if single := source.instances.get(UNMAPPED):
        return single.length or 0
    ended_well = (i for i in source.instances.values() if i.state is TaskState.SUCCESS)
    return sum(instance.length is not None for instance in ended_well)


def _decision_without_input(source: TaskNode) -> Decision | None:
    """Return how a task ends, whatever its rule, if this source left nothing to map over."""
    single = source.instances.get(UNMAPPED)
    if single is None or source.own.unfinished:
        return None
    if single.state is TaskState.SUCCESS and single.length is not None:
        return None
    state = TaskState.SKIPPED if single.state is TaskState.SKIPPED else TaskState.UPSTREAM_FAILED
    return Decision(state, f"it has no input to map over: {single.history}", single.name)


def _outside_dates(
    graph: Graph, logical_date: datetime | None, run_type: RunType
) -> dict[str, str]:
    """Return the tasks whose own dates leave this run out, each with the reason."""
    if logical_date is None:
        return {}

    # The schedule made this run, so a DAG's start after it has moved since, as `days_ago` does.
    moved = graph.spec.schedule.start_date if run_type is RunType.SCHEDULED else None

    def reason(task: TaskSpec) -> str | None:
        if task.start_date and task.start_date != moved and logical_date < task.start_date:
            return f"the run's date is before its start_date, {task.start_date.isoformat()}"
        if task.end_date and logical_date > task.end_date:
            return f"the run's date is after its end_date, {task.end_date.isoformat()}"
        return None

    found = {task.task_id: why for task in graph.spec.tasks if (why := reason(task))}
    # A person who asks for a run outside the DAG's dates does not want a green run of nothing.
    asked_for = run_type is not RunType.SCHEDULED
    return {} if asked_for and len(found) == len(graph.tasks) else found
