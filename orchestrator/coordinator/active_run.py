"""A run that the coordinator holds in memory."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestrator.coordinator.override_jobs import OverrideJobs
from orchestrator.core.runs import slas
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.retries import after, wakes_at
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.scheduling.placement import SHARED
from orchestrator.core.scheduling.slot_limits import Demands, demands_of
from orchestrator.core.spec.dag import TaskSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import FINAL_STATES, RunState
from orchestrator.protocol.cluster.background_jobs import RunCallbacks
from orchestrator.protocol.transport import JOBS, Outbox, TaskMessage
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import instances, runs

_LOWEST_WEIGHT = -(2**63)


class ActiveRun:
    """One run: its state machine, and which of its task instances wait for what."""

    def __init__(
        self,
        run: runs.Run,
        graph: Graph,
        stored: list[Instance],
        *,
        is_aside: bool = False,
        most_at_once: float = math.inf,
    ) -> None:
        self.row, self.placement = run, SHARED
        self.pk, self.info, self.graph = run.pk, run.info, graph
        self.by_id = {instance.id: instance for instance in stored}
        # One that is not running, or is set aside, has only the instances that hold a slot.
        self.machine = (
            RunMachine(
                graph,
                run.info.logical_date,
                run.info.run_type,
                stored,
                pause_exemptions=run.pause_exemptions,
                cancelled=bool(run.cancelled_by),
                most_at_once=most_at_once,
            )
            if run.info.state is RunState.RUNNING and not is_aside
            else None
        )
        self.held: set[Instance] = set()
        self.offered: set[Instance] = set()
        # A teardown waits until the processes of what a person or a rule stopped are dead.
        self.dying = {instance for instance in stored if instance.held and not instance.token}
        self.postponed: list[Instance] = []
        self.unplaced: list[Instance] = []  # of a large run; the last is the next
        self.override_jobs = OverrideJobs(run, graph)
        self.waiting_on_past: dict[str, list[Instance]] = {}  # by task id
        self.older_graphs: dict[int | None, Graph] = {}  # by `Instance.claimed_version`
        self._is_timed = self.machine is not None and not run.cancelled_by
        self.sla_deadlines = slas.deadlines(graph.spec, run.info, None) if self._is_timed else {}
        self._demands: dict[str, Demands] = {}

    def task_of(self, instance: Instance) -> TaskSpec:
        return self.graph.task_with(instance.task_id, instance.overrides)

    def demands(self, instance: Instance) -> Demands:
        """Return the limits that an instance of this run counts against."""
        task_id = instance.task_id
        if instance.overrides and task_id in self.graph.tasks:
            return demands_of(self.graph.spec, self.task_of(instance), self.pk, self.placement)
        if task_id not in self._demands:
            task = self.graph.tasks.get(task_id)
            demands = demands_of(self.graph.spec, task, self.pk, self.placement) if task else ()
            self._demands[task_id] = demands
        return self._demands[task_id]

    def deadline(self) -> datetime | None:
        """Return when the run's `dagrun_timeout` passes, if one applies."""
        timeout = self.graph.spec.run_timeout if self.row.pause_exemptions is None else None
        if not self._is_timed or timeout is None or not self.info.started_at:
            return None
        return after(self.info.started_at, timeout)

    def wakes_at(self, instance: Instance) -> datetime:
        return wakes_at(self.info, self.graph.tasks[instance.task_id], instance)

    def message(self, instance: Instance, overtakes: bool = False) -> TaskMessage:
        """Make the message that offers a queued instance to the workers."""
        return TaskMessage(
            instance.id,
            instance.token or "",
            self.placement.queue(self.task_of(instance).queue),
            f"{self.info.dag_id}.{instance.task_id}",
            f"{instance.name} in {self.info.run_id}",
            overtakes,
        )

    def queue_callbacks(
        self, db: sa.Connection, outbox: Outbox, reason: str, **details: Any
    ) -> None:
        """Add a job that runs callbacks. `reason` is what they are told, in Airflow's words."""
        info = runs.by_pk(db, self.pk).info
        owed = RunCallbacks(self.pk, self.row.dag_version_id, info, reason, **details)
        jobs.add(db, owed)
        outbox.wakeups.add(JOBS)

    def urgency(self, instance: Instance) -> tuple[int, int]:
        """Return the weight and the priority with which a ready instance waits for a slot."""
        priority = self.task_of(instance).priority_weight
        if instance.reschedules:  # or urgent sensors would starve what they wait for
            return _LOWEST_WEIGHT, min(priority, 1)
        decided = instance.overrides if self.graph.spec.has_overrides else None
        is_set = decided is not None and decided.weight is not None
        return priority if is_set else self.graph.weights[instance.task_id], priority

    def save(self, db: sa.Connection, now: datetime) -> bool:
        """Store the instances that have changed, and return whether there were any."""
        self.store(db, changed := self.take_changed(), now)
        return bool(changed)

    def take_changed(self) -> list[Instance]:
        return self.machine.take_changed() if self.machine else []

    def store(self, db: sa.Connection, changed: Sequence[Instance], now: datetime) -> None:
        instances.save(db, self.pk, changed, now)
        self.by_id.update((instance.id, instance) for instance in changed)

    def leave_unplaced(self) -> None:
        """List what has yet to end, for steps to place a part at a time, the heaviest first."""
        if self.machine:
            self.machine.take_ready()
            waiting = (i for i in self.machine.instances() if i.state not in FINAL_STATES)
            self.unplaced = sorted(waiting, key=lambda instance: -self.urgency(instance)[0])[::-1]

    @property
    def is_behind(self) -> bool:
        """Whether it has more to do than fitted in the last step."""
        return bool(self.machine and (self.unplaced or self.machine.is_behind))
