"""Works out under which choices of its branches each task of a DAG runs, when no task fails."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from orchestrator.core.lint.conditions import ALWAYS, NEVER, Condition, Conditions, TooComplex
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.trigger_rules import RUN, Tally, decide
from orchestrator.core.spec.dag import TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import TaskState

# By branch: the sets of tasks that it may choose at once, besides each single task below it.
Combinations = Mapping[str, Sequence[Collection[str]]]

_FIRST_STEPS = 20_000
_STEPS_PER_EDGE = 30


class Reachability:
    """For each task of one graph, the condition under which it runs."""

    def __init__(self, graph: Graph, combinations: Combinations | None = None) -> None:
        self._graph = graph
        self._combinations = combinations or {}
        self._logic = Conditions(_FIRST_STEPS)
        self._runs: dict[str, Condition] = {}
        self._choices: dict[str, dict[str, list[Condition]]] = {}  # by branch, by task chosen
        for task_id in graph.order:
            self._logic.allow(_STEPS_PER_EDGE * len(graph.parents[task_id]))
            try:
                self._runs[task_id] = self._condition(task_id)
            except (TooComplex, RecursionError):
                # Taken as free to run or not, it can hide a skipped join but never invent one.
                self._runs[task_id] = self._logic.one_of(2)[0]
            if graph.tasks[task_id].skips == "branch":
                self._choices[task_id] = self._choose(task_id)

    def can_run(self, task_id: str) -> bool:
        return self._runs[task_id] != NEVER

    def can_run_beside(self, task_id: str, others: Collection[str]) -> bool:
        """Whether it and one of the others can both run in one run."""
        self._logic.allow(_STEPS_PER_EDGE)
        mine = self._runs[task_id]
        try:
            return any(
                self._logic.both(mine, self._runs[other]) != NEVER
                for other in others
                if other != task_id
            )
        except (TooComplex, RecursionError):
            return False

    def skipped_joins(self) -> list[str]:
        """Return the tasks that never run although each of their parents can."""
        return [
            task_id
            for task_id in self._graph.order
            if not self.can_run(task_id)
            and _runs_after(self._graph.tasks[task_id].trigger_rule, success=1, skipped=0)
            and all(map(self.can_run, self._graph.parents[task_id]))
        ]

    def _condition(self, task_id: str) -> Condition:
        task, logic = self._graph.tasks[task_id], self._logic
        if not task.upstream:
            return ALWAYS
        after_all, after_some, after_none = (
            ALWAYS if _runs_after(task.trigger_rule, success, skipped) else NEVER
            for success, skipped in ((1, 0), (1, 1), (0, 1))
        )
        parents = [self._runs[parent] for parent in task.upstream]
        by_rule = after_some
        if after_none != after_some:
            by_rule = logic.pick(logic.any_of(parents), by_rule, after_none)
        if after_all != after_some:
            by_rule = logic.pick(logic.all_of(parents), after_all, by_rule)
        if task.trigger_rule is TriggerRule.ALWAYS:
            return by_rule  # it starts before any branch has chosen
        branches = [parent for parent in task.upstream if parent in self._choices]
        return logic.all_of([by_rule, *(self._spared_by(b, task_id) for b in branches)])

    def _spared_by(self, branch: str, task_id: str) -> Condition:
        """Return the condition under which the branch does not skip the task.

        A branch that runs skips each child that is neither chosen nor below a chosen task.
        """
        leading = {task_id}
        if len(self._graph.parents[task_id]) > 1:
            leading |= self._graph.ancestors([task_id])
        choices = self._choices[branch]
        followed = self._logic.any_of(c for name in leading for c in choices.get(name, ()))
        return self._logic.pick(self._runs[branch], followed, ALWAYS)

    def _choose(self, branch: str) -> dict[str, list[Condition]]:
        options: list[Collection[str]] = [[child] for child in self._graph.children[branch]]
        options += self._combinations.get(branch, ())
        choices: dict[str, list[Condition]] = {}
        for option, condition in zip(options, self._logic.one_of(len(options)), strict=False):
            for name in option:
                choices.setdefault(name, []).append(condition)
        return choices


def _runs_after(rule: TriggerRule, success: int, skipped: int) -> bool:
    return decide(rule, Tally(success=success, skipped=skipped)) is RUN


def skipped_joins(graph: Graph, instances: Iterable[Instance]) -> frozenset[str]:
    """Return the joins of a run that no choice of its branches would have let run.

    A branch that has chosen several tasks, as its source did not show, may choose all.
    """
    free = (i.task_id for i in instances if len(chosen_by(graph, i)) > 1)
    return _skipped_joins(graph, frozenset(free))


def chosen_by(graph: Graph, branch: Instance) -> list[str]:
    """Return the tasks that a branch chose; none, unless the instance is a branch that ran."""
    task = graph.tasks.get(branch.task_id)
    if not (task and task.skips == "branch" and branch.state is TaskState.SUCCESS):
        return []
    spared = [child for child in graph.children[branch.task_id] if child not in branch.skips]
    further_down = graph.descendants(spared)
    return [child for child in spared if child not in further_down]


@lru_cache(maxsize=64)
def _skipped_joins(graph: Graph, free: frozenset[str]) -> frozenset[str]:
    combinations = {
        task.task_id: task.combinations or [graph.children[task.task_id]]
        for task in graph.spec.tasks
        if task.combinations or task.task_id in free
    }
    return frozenset(Reachability(graph, combinations).skipped_joins())
