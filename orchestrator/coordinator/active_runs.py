"""The active runs, and where each of their tasks waits: for a slot, a time or a worker.

All of it mirrors the database. After a transaction that failed, or may have, it is thrown away.
"""

import heapq
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import count

import sqlalchemy as sa

from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.command_queue import CommandQueue, WaitingCommand
from orchestrator.coordinator.error_isolation import isolate_errors
from orchestrator.coordinator.listener_jobs import ListenerJobs
from orchestrator.coordinator.unclaimed_messages import UnclaimedMessages
from orchestrator.core.runs.instance import COORDINATOR_OWNED_STATES, Instance
from orchestrator.core.scheduling.admission import Admission, Share
from orchestrator.core.scheduling.placement import SHARED, Placement
from orchestrator.core.scheduling.slot_limits import Demands, demands_of
from orchestrator.core.states import IN_FLIGHT_STATES, SLEEPING_STATES, RunState, RunType, TaskState
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.cluster import placements
from orchestrator.store.runs import instances, runs


class ActiveRuns:
    """All runs in memory, with the queue for slots and the timers of retries and pokes."""

    def __init__(self, most: int | None = None) -> None:
        self.most = most  # of one run's instances, that a step deals with. None for no limit
        # The runs that are worked on beside the steps, and what workers have changed meanwhile.
        self.aside: dict[int, set[int]] = {}
        self.commands = CommandQueue()
        self.graphs = GraphCache()
        self.admission: Admission[Instance] = Admission()
        self.unclaimed = UnclaimedMessages()
        self.listeners = ListenerJobs()
        self.runs: dict[int, ActiveRun] = {}
        self.running: defaultdict[str, dict[int, ActiveRun]] = defaultdict(dict)  # by DAG id
        self.touched: dict[ActiveRun, None] = {}
        self.dags_to_recheck: set[str] = set()  # where a wait for the past may be over
        self._unstartable: set[tuple[str, int]] = set()  # by queue and DAG version
        self._placements: dict[str, Placement] = {}  # by team, for those that have one
        self._teams: dict[str, str] = {}  # by DAG id
        self._timers: list[tuple[datetime, int, int, Instance]] = []
        self._order = count()

    def load(self, db: sa.Connection, pk: int) -> ActiveRun:
        """Read a run, in place of whatever was known of it. A large one is set aside."""
        row = runs.by_pk(db, pk)
        graph = self.graphs.get(db, row.dag_version_id)
        stored = None
        if row.info.state is RunState.RUNNING and pk not in self.aside:
            if row.pause_exemptions is not None:
                instances.unqueue(db, pk)
            if self.most is None:
                stored = instances.load(db, pk)
            elif len(graph.tasks) <= self.most:
                stored = instances.load_if_few(db, pk, self.most)
            if stored is None:
                self._stop_starting(db, pk)
        if stored is None:
            stored = instances.load_busy(db, pk)
        most = self.most or math.inf
        run = ActiveRun(row, graph, stored, is_aside=pk in self.aside, most_at_once=most)
        self._enter(db, run, stored)
        return run

    def _enter(self, db: sa.Connection, run: ActiveRun, to_place: list[Instance]) -> None:
        pk, dag_id = run.pk, run.info.dag_id
        self.drop(pk)
        if dag_id not in self._teams:
            self._teams |= placements.teams_of(db, [dag_id])
        self.runs[pk], run.placement = run, self._placement_of(dag_id)
        is_backfill = run.row.paced_by is not None or run.info.run_type is RunType.BACKFILL
        self.admission.enrol(pk, Share(self._teams[dag_id], dag_id, is_backfill))
        for version in filter(None, {i.claimed_version for i in to_place if i.held}):
            run.older_graphs[version] = self.graphs.get(db, version)
        if run.info.state is RunState.RUNNING:
            self.running[dag_id][pk] = run
        for instance in to_place:
            self.place(run, instance)
            if instance.state is TaskState.QUEUED:
                self.unclaimed.add(run.message(instance))
        self.touched[run] = None

    def is_large(self, db: sa.Connection, pk: int) -> bool:
        """Whether the run is too large for a step to read and change, or is set aside anyway."""
        if self.most is None:
            return False
        if pk in self.aside:
            return True
        if (run := self.runs.get(pk)) and run.machine:
            return len(run.by_id) > self.most
        return instances.are_more_than(db, [pk], self.most)

    def set_aside(self, db: sa.Connection, pk: int, now: datetime) -> None:
        """Keep only the slots that a run holds, and start none of its tasks until it is back."""
        if pk not in self.aside:
            if run := self.runs.get(pk):
                run.save(db, now)
            self._stop_starting(db, pk)
            if run or runs.exists(db, pk):
                self.load(db, pk)

    def set_aside_for(
        self, db: sa.Connection, command: WaitingCommand, pks: set[int], now: datetime
    ) -> None:
        command.needs |= {command.run_pk, *pks}
        for pk in sorted(command.needs):
            self.set_aside(db, pk, now)

    def _stop_starting(self, db: sa.Connection, pk: int) -> None:
        self.aside[pk] = set()
        instances.unqueue(db, pk, suspended_too=True)
        for instance in run.held if (run := self.runs.get(pk)) else ():
            self.unclaimed.forget(instance.id)

    def take_back(self, db: sa.Connection, run: ActiveRun) -> None:
        """Go on with a run that was loaded beside the steps, unless it has to be loaded again."""
        row = runs.by_pk(db, run.pk)
        if row.pause_exemptions != run.row.pause_exemptions or run.pk in self.commands.run_pks():
            return
        assert run.machine is not None and self.most is not None
        run.row, heard_of = row, self.aside.pop(run.pk)
        run.machine.limit_to(self.most)
        self._enter(db, run, [instance for instance in run.by_id.values() if instance.held])
        for changed in instances.read(db, heard_of):
            self.sync(run, changed)
        self.dags_to_recheck.add(run.info.dag_id)

    def _placement_of(self, dag_id: str) -> Placement:
        return self._placements.get(self._teams.get(dag_id, ""), SHARED)

    def drop(self, pk: int) -> None:
        """Forget a run, and free the slots that it holds."""
        if run := self.runs.pop(pk, None):
            self.admission.forget(pk)
            self.touched.pop(run, None)
            self.running[run.info.dag_id].pop(pk, None)

    def forget_deleted(self, db: sa.Connection, dag_ids: set[str]) -> None:
        """Drop the runs of these DAGs that have been deleted.

        A deleted run has no row left to free its slots with, and holds back no later run.
        """
        for run in [run for run in self.runs.values() if run.machine is None]:
            if run.info.dag_id in dag_ids and not runs.exists(db, run.pk):
                self.drop(run.pk)
        self.dags_to_recheck |= dag_ids

    def update_placements(self, db: sa.Connection, now: datetime) -> None:
        """Move the runs whose team has gained or lost workers or pools, or is now another."""
        before, self._placements = self._placements, placements.by_team(db)
        self._teams = {}
        if before or self._placements:
            running = [run for run in self.runs.values() if run.machine]
            self._teams = placements.teams_of(db, {run.info.dag_id for run in running})
            for run in running:
                if run.placement != self._placement_of(run.info.dag_id):
                    run.save(db, now)
                    instances.unqueue(db, run.pk)  # their messages are in the wrong queue
                    self.reload(db, run, now)

    def set_unstartable(
        self, db: sa.Connection, unstartable: set[tuple[str, int]], now: datetime
    ) -> None:
        """Take in which queues and DAG versions no worker can start.

        Tasks that no worker can start are not queued, where they would keep others waiting.
        """
        versions = {version for _, version in unstartable ^ self._unstartable}
        self._unstartable = unstartable
        if versions:
            for run in [run for run in self.runs.values() if run.machine]:
                if run.row.dag_version_id in versions:
                    self.reload(db, run, now)

    def reload(self, db: sa.Connection, run: ActiveRun, now: datetime) -> None:
        """Save a run and read it again, which places its tasks anew."""
        with isolate_errors(run_pk=run.pk):
            run.save(db, now)
            self.load(db, run.pk)

    def runs_waiting_on_past(self, dag_id: str) -> list[ActiveRun]:
        return [run for run in self.running[dag_id].values() if run.waiting_on_past]

    def recheck_past_dependencies(self, dag_id: str) -> None:
        """Note that a run of the DAG has changed, in case a later one is waiting for that."""
        if self.runs_waiting_on_past(dag_id):
            self.dags_to_recheck.add(dag_id)

    def sync(self, run: ActiveRun, row: instances.Row) -> None:
        """Take in what a worker has stored about an instance."""
        if run.pk in self.aside:
            self.aside[run.pk].add(row.id)
        if run.machine is None and row.id not in run.by_id:
            return
        instance = run.by_id[row.id]
        if instance.state in COORDINATOR_OWNED_STATES:
            # Memory may be ahead of the row, in which a worker can only have released its claim.
            instance.held = row.claim is not None
            run.override_jobs.take(instance, row)
        elif run.machine and instance.task_id in run.graph.tasks:
            instances.refresh(instance, row)
            run.machine.observe(instance, row.state)
        else:
            instances.refresh(instance, row)
            instance.state = row.state
        if row.state is not TaskState.QUEUED:
            self.unclaimed.claimed(row.id)
        self.place(run, instance)
        self.touched[run] = None

    def place(self, run: ActiveRun, instance: Instance) -> None:
        """Put an instance where its state says: in a slot, on a timer, or in the queue for one.

        It is safe to repeat.
        """
        if instance.held or instance.state in IN_FLIGHT_STATES:
            run.held.add(instance)
            self.admission.occupy(run.pk, instance, self._taken_by(run, instance))
            return
        run.held.discard(instance)
        self.admission.release(run.pk, instance)
        if run.machine is None:
            return
        if instance in run.dying:
            run.dying.remove(instance)
            while run.postponed and not run.dying:
                self.place(run, run.postponed.pop())
        if instance.is_paused(run.row.pause_exemptions):
            return
        if instance.state in SLEEPING_STATES:
            timer = (run.wakes_at(instance), next(self._order), run.pk, instance)
            heapq.heappush(self._timers, timer)
        elif instance.state is TaskState.SCHEDULED and instance not in run.offered:
            self._offer(run, instance)

    def _offer(self, run: ActiveRun, instance: Instance) -> None:
        """Put a ready instance in the queue for slots, unless it has more to wait for."""
        if run.override_jobs.holds_back(instance):
            return
        task = run.task_of(instance)
        if task.is_teardown and run.dying:
            run.postponed.append(instance)
        elif (run.placement.queue(task.queue), run.row.dag_version_id) not in self._unstartable:
            run.offered.add(instance)
            self.admission.offer(run.pk, instance, run.demands(instance), *run.urgency(instance))

    def _taken_by(self, run: ActiveRun, instance: Instance) -> Demands:
        """Return the limits that an instance holds, by the code that its process runs."""
        if instance.held and (older := run.older_graphs.get(instance.claimed_version)):
            return demands_of(
                older.spec,
                older.task_with(instance.task_id, instance.overrides),
                run.pk,
                run.placement,
            )
        return run.demands(instance)

    def next_timer(self) -> datetime | None:
        return self._timers[0][0] if self._timers else None

    def wake_sleepers(self, now: datetime) -> None:
        """Wake the instances whose retry or next poke is due."""
        left = self.most or math.inf
        while left and self._timers and self._timers[0][0] <= now:
            left -= 1
            _, _, pk, instance = heapq.heappop(self._timers)
            run = self.runs.get(pk)
            if not (run and run.machine and run.by_id.get(instance.id) is instance):
                continue
            with isolate_errors(run_pk=pk):
                if instance.state in SLEEPING_STATES and run.wakes_at(instance) <= now:
                    run.machine.wake(instance)
                    self.touched[run] = None

    def admit(self) -> Iterator[tuple[ActiveRun, Instance, bool]]:
        """Queue each ready instance that fits, with a new token. Yield it, and if it overtakes."""
        for pk, instance, overtakes in self.admission.admit():
            run = self.runs[pk]
            assert run.machine is not None
            run.offered.discard(instance)
            run.held.add(instance)
            instance.token = secrets.token_hex(8)
            run.machine.put(instance, TaskState.QUEUED)
            self.touched[run] = None
            yield run, instance, overtakes
