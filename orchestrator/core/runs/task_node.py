"""A task within one run: its instances, and counters over them and over its parents."""

from collections.abc import Iterable
from typing import NamedTuple

from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs import trigger_rules
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.trigger_rules import RUN, WAIT, Tally, Verdict
from orchestrator.core.spec.dag import Dialect, TaskSpec, TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import sources_of
from orchestrator.core.states import TaskState

_EAGER_RULES = frozenset({TriggerRule.ONE_SUCCESS, TriggerRule.ONE_FAILED, TriggerRule.ONE_DONE})
_ANY_ONE_RULES = _EAGER_RULES | {TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS}


class Decision(NamedTuple):
    """The state that an instance is to have, with the reason and the task that caused it."""

    state: TaskState
    reason: str | None = None
    cause: str | None = None


class TaskNode:
    """One task in the state machine of a run. It judges its instances by counting states."""

    def __init__(self, spec: TaskSpec, dialect: Dialect, is_cancelled: bool) -> None:
        self.spec = spec
        self._is_cancelled = is_cancelled
        # In Airflow 2 any index of a sibling can fire these rules, for every index.
        self._by_index = not (
            dialect is Dialect.AIRFLOW_2
            and spec.trigger_rule in _EAGER_RULES
            and spec.group == spec.mapped_by
        )
        self.instances: dict[int, Instance] = {}
        self.undecided: dict[int, Instance] = {}
        self.is_expanded = spec.mapped_by is None
        self.own = Tally()
        # In a mapped group an instance depends on its own index of a sibling, and on all of any
        # other parent. The others are counted here as they change.
        self.outer = Tally()
        self.parents: list[TaskNode] = []
        self.siblings: list[TaskNode] = []
        self.children: list[TaskNode] = []
        self.setups: list[TaskNode] = []  # above it, but not its parents
        self.work: list[TaskNode] = []  # that it tears down after, but not its parents
        self.sources: list[TaskNode] = []  # whose results it is mapped over
        self.watchers: list[TaskNode] = []  # have it among their setups, work or sources
        self.ruled_out_by: dict[int, Instance] = {}  # by map index; UNMAPPED for every index
        # What `first_in` has found. Whoever changes an instance's state must clear it.
        self.found: dict[frozenset[TaskState], Instance | None] = {}

    def is_sibling(self, other: "TaskNode") -> bool:
        """Whether each of its instances looks at the same index of `other`, and no more."""
        mapped_by = self.spec.mapped_by
        return self._by_index and mapped_by is not None and mapped_by == other.spec.mapped_by

    def judge(self, index: int) -> Verdict:
        """Return the verdict on one instance: by the setups above it, then by its trigger rule."""
        rule = self.spec.trigger_rule
        if self.setups and rule is not TriggerRule.ALWAYS:
            verdict = trigger_rules.decide_on_setups(self._tally(self.setups, index))
            if verdict.state not in (TaskState.SCHEDULED, TaskState.PENDING):
                return verdict
            if verdict is not RUN and self._by_rule(index) is RUN:
                return verdict
        verdict = self._by_rule(index)
        if verdict is RUN and any(self._tally([task], index).unfinished for task in self.work):
            return WAIT
        return verdict

    def explain_verdict(self, verdict: Verdict, index: int) -> Decision:
        """Put a verdict into words, naming an upstream task that led to it."""
        rule = self.spec.trigger_rule
        if verdict == self._by_rule(index):
            needs, suspects = f"its rule {rule} needs {trigger_rules.needs(rule)}", self.parents
            if rule is TriggerRule.ALL_DONE_SETUP_SUCCESS and verdict.state != TaskState.PENDING:
                suspects = [parent for parent in suspects if parent.spec.is_setup]
        elif self.spec.is_teardown:
            needs, suspects = "it needs all that follows its setup to end", self.work
        else:
            needs, suspects = "it needs the setup tasks above it to succeed", self.setups
        for suspect in suspects:
            if instance := self._to_blame(suspect, index, verdict.blames):
                return Decision(verdict.state, f"{needs}, and {instance.history}", instance.name)
        return Decision(verdict.state, needs)

    def _to_blame(
        self, suspect: "TaskNode", index: int, states: frozenset[TaskState]
    ) -> Instance | None:
        if self._pairs_with(suspect, index):
            return next((i for i in self._seen(suspect, index) if i.state in states), None)
        return suspect.first_in(states)

    def first_in(self, states: frozenset[TaskState]) -> Instance | None:
        """Its first instance in one of these states. Each of 100,000 below it may ask the same."""
        if states not in self.found:
            among = (instance for instance in self.instances.values() if instance.state in states)
            self.found[states] = next(among, None)
        return self.found[states]

    def _by_rule(self, index: int) -> Verdict:
        rule = self.spec.trigger_rule
        upstream = self.outer + self._tally(self.siblings, index) if self.siblings else self.outer
        if rule is not TriggerRule.ALL_DONE_SETUP_SUCCESS:
            return trigger_rules.decide(rule, upstream)
        above = [parent for parent in self.parents if parent.spec.is_setup]
        setups = self._tally(above, index)
        if self._is_cancelled:  # a setup that was stopped half-way may have made something
            setups.success += any(i.tries for setup in above for i in self._seen(setup, index))
        return trigger_rules.decide(rule, upstream, setups)

    def _tally(self, others: Iterable["TaskNode"], index: int) -> Tally:
        tally = Tally()
        for other in others:
            if self._pairs_with(other, index):
                for instance in self._seen(other, index):
                    tally.count(instance.state)
            else:
                tally += other.own
        return tally

    def _pairs_with(self, other: "TaskNode", index: int) -> bool:
        """Whether the instance at `index` depends on only the same index of `other`."""
        # Under these rules a task expands only if some index of it can run.
        undivided = index == UNMAPPED and self.spec.trigger_rule in _ANY_ONE_RULES
        return self.is_sibling(other) and not undivided

    def _seen(self, other: "TaskNode", index: int) -> Iterable[Instance]:
        """Return the instances of `other` that this task's instance at `index` depends on."""
        if not self._pairs_with(other, index):
            return other.instances.values()
        if not other.is_expanded and other.undecided:
            return [next(iter(other.undecided.values()))]
        instance = other.instances.get(index) or other.instances.get(UNMAPPED)
        return [instance] if instance else []


def build_nodes(graph: Graph, is_cancelled: bool) -> dict[str, TaskNode]:
    """Make a node for each task of the graph, parents first, and link them."""
    dialect = graph.spec.dialect.version
    nodes = {
        task_id: TaskNode(graph.tasks[task_id], dialect, is_cancelled) for task_id in graph.order
    }
    for task_id, node in nodes.items():
        spec = node.spec
        node.parents = [nodes[parent] for parent in spec.upstream]
        node.children = [nodes[child] for child in graph.children[task_id]]
        above = graph.setups_above.get(task_id, ())
        node.setups = [nodes[setup] for setup in above if setup not in spec.upstream]
        node.work = [nodes[task] for task in graph.work_above.get(task_id, ())]
        if spec.mapped_by is not None:
            node.siblings = [parent for parent in node.parents if node.is_sibling(parent)]
            node.sources = [nodes[s] for s in sources_of(graph.spec.expansions[spec.mapped_by])]
        for watched in (*node.setups, *node.work, *node.sources):
            watched.watchers.append(node)
    return nodes
