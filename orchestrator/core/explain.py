"""Why a task is in its state, traced to the root cause, from the code that made each decision."""

from collections.abc import Callable, Iterable

from orchestrator.core.graph import Graph
from orchestrator.core.instance import Instance
from orchestrator.core.protocol import RunInfo
from orchestrator.core.retries import wakes_at
from orchestrator.core.run_machine import RunMachine
from orchestrator.core.spec import TriggerRule
from orchestrator.core.states import RunState, TaskState
from orchestrator.core.trigger_rules import RUN

_LONGEST_TRAIL = 6


class Explainer:
    def __init__(
        self,
        graph: Graph,
        run: RunInfo,
        instances: Iterable[Instance],
        why_no_slot: Callable[[Instance], str],
    ) -> None:
        self._graph, self._run, self._why_no_slot = graph, run, why_no_slot
        self._machine = RunMachine(graph, run.logical_date, run.run_type, instances)
        self._by_name = {instance.name: instance for instance in self._machine.instances()}

    def explain(self, instance: Instance) -> list[str]:
        """One sentence for each step back to the cause, and then the way out, if there is one."""
        if self._run.state is RunState.QUEUED:
            most = self._graph.spec.max_active_runs
            return [
                f"{instance.name} waits for its run to start: either the DAG is at its "
                f"max_active_runs of {most}, or no coordinator is running."
            ]
        trail, sentences = [], []
        step: Instance | None = instance
        while step is not None and step not in trail:
            sentence, cause = self._step(step)
            trail.append(step)
            sentences.append(f"{sentence.rstrip('.')}.")
            step = self._by_name.get(cause or "")
        if len(sentences) > _LONGEST_TRAIL:
            sentences[2:-3] = [f"This goes on through {len(sentences) - 5} more tasks."]
        return sentences + self._way_out(trail)

    def _step(self, instance: Instance) -> tuple[str, str | None]:
        name, reason = instance.name, instance.reason
        match instance.state:
            case TaskState.PENDING if reason is None:
                return self._pending(instance)
            case TaskState.PENDING:
                return f"{name} waits: {reason}", None
            case TaskState.SCHEDULED:
                return f"{name} is ready, but {self._why_no_slot(instance)}", None
            case TaskState.QUEUED:
                return f"{name} is queued, and starts when a worker has a free slot", None
            case TaskState.RUNNING:
                return f"{name} is running, on try {instance.tries}", None
            case TaskState.UP_FOR_RETRY | TaskState.UP_FOR_RESCHEDULE:
                at = wakes_at(self._run, self._graph.tasks[instance.task_id], instance)
                when = at.isoformat(timespec="seconds")
                if instance.state is TaskState.UP_FOR_RESCHEDULE:
                    return f"{name} gave its slot back, and looks again at {when}", None
                return (
                    f"{name} is retried at {when}, as try {instance.tries} failed: {reason}",
                    None,
                )
        return f"{instance.history}: {reason}" if reason else instance.history, instance.cause

    def _pending(self, instance: Instance) -> tuple[str, str | None]:
        node = self._machine.nodes[instance.task_id]
        if (verdict := node.judge(instance.map_index)) is not RUN:
            decision = node.account_for(verdict, instance.map_index)
            return f"{instance.name} waits: {decision.reason}", decision.cause
        if source := next((s.spec.task_id for s in node.sources if s.own.unfinished), None):
            return f"{instance.name} waits: it is mapped over the result of {source}", source
        return f"{instance.name} waits for the coordinator to look at it", None

    def _way_out(self, trail: list[Instance]) -> list[str]:
        root = trail[-1]
        if root.state is TaskState.FAILED:
            target = f"{self._run.dag_id} {self._run.run_id} {root.task_id}"
            return [f"Once it is mended: orchestrator tasks clear {target} --downstream"]
        task = self._graph.tasks.get(root.task_id)
        if task and task.skips == "branch":
            for skipped in reversed(trail[:-1]):
                node = self._machine.nodes[skipped.task_id]
                strict = node.spec.trigger_rule is TriggerRule.ALL_SUCCESS
                if strict and skipped.cause != root.name and len(node.parents) > 1:
                    return [
                        f"To run {skipped.task_id} after either path, "
                        "give it trigger_rule='none_failed_min_one_success'."
                    ]
        return []
