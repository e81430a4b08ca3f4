"""Explains why a task is in its state, back to the root cause.

It asks the code that made each decision, so there is no second copy of the rules.
"""

import shlex
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from orchestrator.core.lint.reachability import chosen_by, skipped_joins
from orchestrator.core.records import RunInfo
from orchestrator.core.run_commands.rules import obsolete
from orchestrator.core.runs.approvals import Approval, what_timeout_does
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.retries import wakes_at
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.runs.trigger_rules import RUN
from orchestrator.core.scheduling.placement import SHARED, Placement
from orchestrator.core.scheduling.slot_limits import (
    Limit,
    Sizes,
    demands_of,
    unmet,
    why_unserved,
    why_waiting,
)
from orchestrator.core.spec.dag import GRAPH_CHANGED, TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FINAL_STATES, SLEEPING_STATES, RunState, TaskState
from orchestrator.core.wording import JOIN_RULE, listed, shortened

_LONGEST_TRAIL = 5
_LONGEST_SUBJECT = 200
_WAITING_STATES = SLEEPING_STATES | {TaskState.SCHEDULED, TaskState.QUEUED}
_NO_COORDINATOR = "no coordinator is running: start one with `orchestrator coordinator`"


class Pacing(NamedTuple):
    """The backfill that decides when a run starts."""

    backfill_id: int
    state: str
    max_active_runs: int | None


class ClusterSnapshot(NamedTuple):
    """The rest of the cluster, as far as it can hold a run up."""

    run_pk: int
    sizes: Sizes
    used: Mapping[Limit, int]
    has_leader: bool
    running_runs: int  # of the same DAG, or of the backfill that paces it
    max_active_runs: int  # in its newest version, which is the one that counts
    pause_exemptions: frozenset[str] | None = (
        None  # if a pause holds this run: the tasks that go on
    )
    paused_runs: int = 0  # of the running ones
    refreshing: bool = False  # the run waits for its file to be loaded again
    refresh_queue: str | None = None
    cancelled: bool = False
    newer_code: Graph | None = None  # than the run's
    unstartable: Mapping[str, str] = {}  # by queue, why no worker can start this run's code
    placement: Placement = SHARED
    free_triggers: Mapping[int, str] = {}  # by instance id, the queues of those that nobody runs
    approvals: Mapping[str, Approval] = {}  # by the name of the instance that waits for each
    pacing: Pacing | None = None
    not_before: datetime | None = None  # the run waits for this time


class _Step(NamedTuple):
    """One link of an explanation: what became of an instance, why, and which to ask next."""

    instance: Instance
    what: str
    why: str | None = None
    cause: str | None = None
    link: str = ": "
    is_outdated: bool = False  # what ruled it out is no longer so

    @property
    def sentence(self) -> str:
        return f"{self.what}{self.link}{self.why}" if self.why else self.what


class Explainer:
    """Explains the task instances of one run."""

    def __init__(
        self, graph: Graph, run: RunInfo, instances: Iterable[Instance], cluster: ClusterSnapshot
    ) -> None:
        self._graph, self._run, self._cluster = graph, run, cluster
        stored = list(instances)
        # Taken first, since the machine goes on to decide what the coordinator has not yet.
        self._undecided = {i for i in stored if i.state is TaskState.PENDING and not i.reason}
        self._machine = RunMachine(
            graph,
            run.logical_date,
            run.run_type,
            stored,
            pause_exemptions=cluster.pause_exemptions,
            cancelled=cluster.cancelled,
        )
        self._by_name = {instance.name: instance for instance in self._machine.instances()}

    def explain(self, instance: Instance) -> list[str]:
        """Return sentences that lead back to the cause, and then any advice on what to do."""
        has_ended = instance.state in FINAL_STATES and instance not in self._undecided
        if self._run.state is RunState.QUEUED and not has_ended:
            return [f"{instance.name} waits for its run to start{self._why_run_waits()}."]
        # As Airflow may have left it.
        if self._run.ended_at and not has_ended and instance.task_id in self._graph.tasks:
            what = "had not ended when its run did" if instance.id else "was not part of this run"
            return [f"{instance.name} {what}.", *self._how_to_clear(instance, "To run it")]
        trail: dict[Instance, _Step] = {}
        following: Instance | None = instance
        while following is not None and following not in trail:
            trail[following] = step = self._step(following)
            following = self._by_name.get(step.cause or "")
        steps = list(trail.values())
        return [f"{text.rstrip('.')}." for text in _to_sentences(steps)] + self._advice(steps)

    def _why_run_waits(self) -> str:
        cluster = self._cluster
        if cluster.pause_exemptions == frozenset():
            return f", but {self._pause()}"
        if not cluster.has_leader:
            return f", but {_NO_COORDINATOR}"
        if cluster.not_before:
            return f": it was triggered for {cluster.not_before:%Y-%m-%d %H:%M:%S} UTC"
        if cluster.refreshing:
            whose = f" of the queue {cluster.refresh_queue!r}" if cluster.refresh_queue else ""
            if cluster.placement.has_workers:
                whose += f", from among those of the team {cluster.placement.team!r},"
            return f": its file reads the outside, so a worker{whose} first has to load it again"
        if cluster.pacing:
            return self._why_backfill_waits(cluster.pacing)
        if cluster.running_runs >= cluster.max_active_runs:
            held = ", with runs that its pause holds" if cluster.paused_runs else ""
            return (
                f": the DAG is at its max_active_runs of {cluster.max_active_runs}{held}. "
                "It starts when another run ends or is cancelled"
            )
        return ", which it is about to"

    def _why_backfill_waits(self, pacing: Pacing) -> str:
        if pacing.state == "paused":
            unpause = f"orchestrator backfills unpause {pacing.backfill_id}"
            return f", but its backfill is paused: go on with `{unpause}`"
        if pacing.state != "running":
            return f", but its backfill is {pacing.state} its runs"
        if (most := pacing.max_active_runs) and self._cluster.running_runs >= most:
            return f": its backfill is at its max_active_runs of {most}"
        return ", which it is about to"

    def _pause(self) -> str:
        unpause = shlex.join(["orchestrator", "dags", "unpause", self._run.dag_id])
        return f"the DAG is paused: go on with `{unpause}`"

    def _step(self, instance: Instance) -> _Step:
        name = instance.name
        if instance.task_id not in self._graph.tasks:
            return _Step(instance, f"{name} is not in the code that this run now uses")
        if instance in self._undecided and instance.state is not TaskState.PENDING:
            return _Step(instance, f"{name} waits", self._for_coordinator())
        if instance.state in FINAL_STATES:
            return self._ended(instance)
        if instance.is_paused(self._cluster.pause_exemptions) and instance.state in _WAITING_STATES:
            return _Step(instance, f"{name} waits", self._pause())
        queue = self._cluster.placement.queue(self._task_of(instance).queue)
        match instance.state:
            case TaskState.SCHEDULED | TaskState.QUEUED if queue in self._cluster.unstartable:
                what = f"{name} is ready, but every worker of the queue {queue!r} is unwell"
                return _Step(instance, what, self._cluster.unstartable[queue], link=", such as ")
            case TaskState.PENDING:
                return self._pending(instance)
            case TaskState.SCHEDULED:
                return _Step(instance, f"{name} is ready, but {self._why_no_slot(instance)}")
            case TaskState.QUEUED:
                return _Step(instance, f"{name} is queued, {self._why_unclaimed(instance)}")
            case TaskState.RUNNING:
                return _Step(instance, f"{name} is running, on try {instance.tries}")
            case TaskState.AWAITING_INPUT if name in self._cluster.approvals:
                return _Step(instance, _whom_it_awaits(self._cluster.approvals[name]))
        return self._asleep(instance)

    def _ended(self, instance: Instance) -> _Step:
        by = self._by_name.get(instance.cause or "")
        if by and instance.task_id in by.skips:
            is_branch = self._graph.tasks[by.task_id].skips == "branch"
            chosen = listed(chosen_by(self._graph, by)) or "no task"
            why = f"{by.name} chose {chosen}" if is_branch else instance.reason
            return _Step(instance, instance.history, why, link=" because ")
        what = instance.history
        by = by or self._by_name.get(f"{instance.cause}[0]")  # which has been expanded since
        # Airflow gave no reason, and one that blames a task holds only until that is cleared.
        has_moved_on = by is not None and not (instance.reason or "").endswith(by.history)
        if has_moved_on or (instance.state is TaskState.UPSTREAM_FAILED and not instance.reason):
            node = self._machine.nodes[instance.task_id]
            if (verdict := node.judge(instance.map_index)).state is instance.state:
                decision = node.explain_verdict(verdict, instance.map_index)
                return _Step(instance, what, decision.reason, decision.cause)
            if by:
                why = (
                    f"That was before {by.task_id} was last cleared or marked. "
                    f"{instance.name} was not cleared with it, so it needs clearing to run"
                )
                return _Step(instance, what, why, link=". ", is_outdated=True)
        if instance.state is TaskState.FAILED and instance.tries > 1:
            what += f" on try {instance.tries}"
        return _Step(instance, what, instance.reason, instance.cause)

    def _pending(self, instance: Instance) -> _Step:
        node, what = self._machine.nodes[instance.task_id], f"{instance.name} waits"
        if (verdict := node.judge(instance.map_index)) is not RUN:
            decision = node.explain_verdict(verdict, instance.map_index)
            return _Step(instance, what, decision.reason, decision.cause)
        if source := next((s.spec.task_id for s in node.sources if s.own.unfinished), None):
            return _Step(instance, what, f"it is mapped over the result of {source}", source)
        if instance.is_paused(self._cluster.pause_exemptions):
            return _Step(instance, what, self._pause())
        return _Step(instance, what, instance.reason or self._for_coordinator())

    def _task_of(self, instance: Instance) -> TaskSpec:
        return self._graph.task_with(instance.task_id, instance.overrides)

    def _for_coordinator(self) -> str:
        return "the coordinator is about to look" if self._cluster.has_leader else _NO_COORDINATOR

    def _why_no_slot(self, instance: Instance) -> str:
        cluster = self._cluster
        if instance.held:
            return "its previous try has not died yet"
        if (
            self._graph.spec.has_overrides
            and not instance.reschedules
            and (not instance.overrides or instance.overrides.tries != instance.tries)
        ):
            return "a worker has yet to apply the policies that set its queue, pool and priority"
        task = self._task_of(instance)
        dying = [i.name for i in self._by_name.values() if i.held and not i.token]
        if task.is_teardown and dying:
            return f"the processes of {listed(dying)} have not died yet"
        demands = demands_of(self._graph.spec, task, cluster.run_pk, cluster.placement)
        if not cluster.has_leader and not unmet(demands, cluster.sizes, cluster.used):
            return _NO_COORDINATOR
        return why_waiting(demands, cluster.sizes, cluster.used)

    def _why_unclaimed(self, instance: Instance) -> str:
        task, sizes = self._task_of(instance), self._cluster.sizes
        demands = demands_of(self._graph.spec, task, self._cluster.run_pk, self._cluster.placement)
        on_queue = tuple(demand for demand in demands if demand.limit.kind == "queue")
        if unmet(on_queue, sizes, {}):
            return f"but {why_waiting(on_queue, sizes, {})}"
        return f"and starts when a worker of the queue {task.queue!r} has a free slot"

    def _asleep(self, instance: Instance) -> _Step:
        name, task = instance.name, self._graph.tasks[instance.task_id]
        when = f"{wakes_at(self._run, task, instance):%Y-%m-%d %H:%M:%S} UTC"
        if not self._cluster.has_leader:
            when += f", but {_NO_COORDINATOR}"
        if instance.state is TaskState.UP_FOR_RETRY:
            tries = f"try {instance.tries + 1} of {instance.max_tries + 1}"
            what = f"{name} waits out its retry delay, and starts {tries} at {when}"
            return _Step(instance, f"{what}. Try {instance.tries} failed", instance.reason)
        if instance.state is TaskState.UP_FOR_RESCHEDULE:
            return _Step(instance, f"{name} gave its slot back, and pokes again at {when}")
        if queue := self._cluster.free_triggers.get(instance.id):
            queue = self._cluster.placement.queue(queue)
            if Limit("queue", queue) not in self._cluster.sizes:
                what = f"{name} is deferred, but its trigger is not running"
                return _Step(instance, what, why_unserved(queue), link=", as ")
        return _Step(instance, f"{name} is deferred, and holds no slot", instance.reason)

    def _how_to_clear(self, instance: Instance, lead: str, *flags: str) -> list[str]:
        run, newer = (self._run.dag_id, self._run.run_id), self._cluster.newer_code
        words = ["tasks", "clear", *run, instance.name, *flags]
        if GRAPH_CHANGED in (instance.reason or ""):
            again = shlex.join(["runs", "rerun", *run, "--all", "--latest"])
            return [f"To run the new graph from its start: orchestrator {again}"]
        if newer is None:
            return [f"{lead}: orchestrator {shlex.join(words)}"]
        if obsolete(newer, [instance]):
            words = ["runs", "rerun", *run]
        return [
            "There is newer code than this run uses, and --latest moves the run to it.",
            f"{lead}: orchestrator {shlex.join(words)} --latest",
        ]

    def _how_to_replay(self, instance: Instance) -> list[str]:
        command = replay_command(self._run.dag_id, self._run.run_id, instance.name)
        return [f"To debug it on your machine: {command}"] if instance.tries else []

    def _advice(self, steps: list[_Step]) -> list[str]:
        """Return what a person can do about the root cause."""
        asked, root = steps[0].instance, steps[-1].instance
        if root.task_id not in self._graph.tasks:
            return []
        if steps[-1].is_outdated:
            return self._how_to_clear(root, "To run it", "--downstream")
        if root.state is TaskState.FAILED:
            mended = self._how_to_clear(root, "Once it is mended", "--downstream")
            return [*self._how_to_replay(root), *mended]
        if root.state is TaskState.UP_FOR_RETRY:
            return [*self._how_to_replay(root), *self._how_to_clear(root, "To try again now")]
        if approval := self._cluster.approvals.get(root.name):
            return [_how_to_answer(approval)]
        if root.state is TaskState.PENDING and root.reason:
            return ["It goes on once that has succeeded there, or is marked so."]
        by = self._by_name.get(root.cause or "")
        if by is None or self._graph.tasks[by.task_id].skips != "branch":
            return []
        joins = skipped_joins(self._graph, self._by_name.values())
        for join in (step.instance for step in reversed(steps) if step.instance.task_id in joins):
            if join is asked:
                return [f"To run after either path, use {JOIN_RULE}."]
            return [f"To run {join.task_id} after either path, give it the rule {JOIN_RULE}."]
        return []


def replay_command(dag_id: str, run_id: str, name: str) -> str:
    return shlex.join(["orchestrator", "tasks", "replay", dag_id, run_id, name])


def _whom_it_awaits(approval: Approval) -> str:
    request = approval.request
    whom = listed([person.name for person in request.assigned], "or") or "a person"
    subject = shortened(request.subject, _LONGEST_SUBJECT)
    text = f"{approval.name} waits for {whom} to answer {subject!r}, and holds no slot"
    if approval.deadline:
        text += f". At {approval.deadline:%Y-%m-%d %H:%M:%S} UTC {what_timeout_does(request)}"
    return text


def _how_to_answer(approval: Approval) -> str:
    request, task = approval.request, (approval.dag_id, approval.run_id, approval.name)
    options = listed([*map(repr, request.options)], "or")
    command = shlex.join(["orchestrator", "approvals", "answer", *task, "OPTION"])
    return f"To answer {options}: {command}{' [--params JSON]' * bool(request.params)}"


def _to_sentences(steps: list[_Step]) -> list[str]:
    """Word the steps. The root cause joins the sentence before it, if that ends by naming it."""
    sentences = [step.sentence for step in steps]
    if len(steps) > 1 and sentences[-2].endswith(steps[-1].what):
        root = sentences.pop()
        sentences[-1] += root.removeprefix(steps[-1].what)
    if len(sentences) > _LONGEST_TRAIL:
        sentences[2:-2] = [f"This goes on through {len(sentences) - 4} more tasks"]
    return sentences
