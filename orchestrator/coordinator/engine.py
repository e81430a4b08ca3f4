"""One step of the coordinator: take in what happened, decide what follows, store it."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.coordinator import pauses, recovery
from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.coordinator.error_isolation import Fault, blame
from orchestrator.coordinator.past_dependencies import check_past_dependencies
from orchestrator.coordinator.run_commands import RunCommandApplier
from orchestrator.coordinator.run_lifecycle import RunLifecycle
from orchestrator.core.runs.states import TaskState
from orchestrator.core.scheduling.admission import cluster_sizes
from orchestrator.core.scheduling.worker_health import BrokerHeartbeats, Liveness
from orchestrator.protocol.transport import Outbox
from orchestrator.store import events
from orchestrator.store.cluster import pools, workers
from orchestrator.store.events import Event, Kind
from orchestrator.store.runs import commands, instances, runs

UPKEEP_SECONDS = 1.0


class Engine:
    """Its memory is good only while every step commits. Make a new one after one that did not."""

    def __init__(self, liveness: Liveness, *, scheduling: bool = True) -> None:
        self._liveness = liveness
        self._board = ActiveRuns()
        self._lifecycle = RunLifecycle(self._board, scheduling)
        self._loaded = False
        self._more = False
        self._next_upkeep = 0.0

    def step(
        self, db: sa.Connection, now: datetime, clock: float, beats: BrokerHeartbeats | None
    ) -> Outbox:
        """`now` is the database's time, and `clock` this process's monotonic one."""
        outbox = Outbox()
        if not self._loaded:
            self._load(db)
        batch = events.drain(db)
        self._more = len(batch) == events.BATCH
        by_kind: defaultdict[str, list[Event]] = defaultdict(list)
        for event in batch:
            by_kind[event.kind].append(event)

        for event in by_kind[Kind.COMMAND]:
            self._obey(db, event.subject, now, outbox)
        died = by_kind[Kind.TASK_DIED] + by_kind[Kind.CALLBACKS_LOST]
        self._take_outcomes(db, by_kind[Kind.TASK], died, now, outbox)
        if deleted := by_kind[Kind.RUNS_DELETED]:
            self._board.forget_deleted(db, {event.dag_id for event in deleted})
        for dag_id in dict.fromkeys(event.dag_id for event in by_kind[Kind.DAG]):
            pauses.follow_switch(db, self._board, dag_id, now)
        self._lifecycle.to_start.update(event.dag_id for event in by_kind[Kind.RUN_QUEUED])
        self._lifecycle.to_plan.update(e.dag_id for e in by_kind[Kind.DAG] + by_kind[Kind.ASSET])
        if clock >= self._next_upkeep:
            self._next_upkeep = clock + UPKEEP_SECONDS
            self._upkeep(db, now, clock, beats, outbox)
        elif by_kind[Kind.CAPACITY]:
            self._count_slots(db, now)
        self._lifecycle.begin_runs(db, now, outbox)
        self._board.wake_sleepers(now)
        self._advance(db, now, outbox)
        return outbox

    def rest(self, now: datetime, clock: float) -> float:
        """How many seconds the next step can wait, if nothing rings."""
        if self._more or self._board.stirred or self._lifecycle.has_work():
            return 0
        alarms = (self._board.next_alarm(), self._lifecycle.next_alarm())
        until = [(alarm - now).total_seconds() for alarm in alarms if alarm]
        return max(0, min([self._next_upkeep - clock, *until]))

    def has_backlog(self) -> bool:
        return self._board.admission.has_backlog()

    def _load(self, db: sa.Connection) -> None:
        running = runs.running_pks(db)
        for pk in sorted(running | instances.runs_with_claims(db)):
            try:
                with blame(run_pk=pk):
                    self._board.load(db, pk)
            except Fault:
                if pk in running:  # else it has been contained, and its attempts are dying
                    raise
        self._lifecycle.recover(db)
        self._loaded = True

    def _obey(self, db: sa.Connection, command_id: int, now: datetime, outbox: Outbox) -> None:
        with blame(command_id=command_id):
            if command := commands.pending(db, command_id):
                change = RunCommandApplier(db, self._board, command.run_pk, now, outbox)
                commands.set_result(db, command_id, change.apply(command.body, command.actor))
                for run, how in change.changed_runs:
                    pauses.exempt(db, command, run, how)
                    pauses.follow_switch(db, self._board, run.info.dag_id, now)
                    self._lifecycle.room_changed(run.info.dag_id)
                    self._board.stirred.add(run.info.dag_id)

    def _take_outcomes(
        self,
        db: sa.Connection,
        ended: list[Event],
        died: list[Event],
        now: datetime,
        outbox: Outbox,
    ) -> None:
        unmourned = {event.subject: event.kind for event in died}
        failing: dict[int, str] = {}
        for row in instances.read(db, {event.subject for event in ended + died}):
            if (run := self._board.runs.get(row.run_pk)) is None:
                if row.id in unmourned:
                    self._mourn_late(db, row, unmourned[row.id], outbox)
                continue
            with blame(run_pk=run.pk):
                self._board.sync(run, row)
                self._board.stir(run.info.dag_id)
                if row.state is TaskState.FAILED and row.token and run.graph.spec.fail_fast:
                    failing[run.pk] = run.by_id[row.id].name
                if row.id in unmourned:
                    self._mourn(db, run, row, unmourned[row.id], outbox)
        for pk, culprit in failing.items():
            with blame(run_pk=pk):
                RunCommandApplier(db, self._board, pk, now, outbox).fail_fast(culprit)

    def _mourn(
        self, db: sa.Connection, run: ActiveRun, row: instances.Row, kind: str, outbox: Outbox
    ) -> None:
        """Have a worker run the callbacks that a dead attempt could not."""
        task = run.graph.tasks.get(row.task_id)
        failed = row.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY)
        if (
            task
            and row.token
            and (kind == Kind.CALLBACKS_LOST or (failed and task.reports_failure))
        ):
            info = instances.to_info(row)
            run.owe_callbacks(db, outbox, row.reason or row.state, task=info, instance_id=row.id)

    def _mourn_late(self, db: sa.Connection, row: instances.Row, kind: str, outbox: Outbox) -> None:
        """Its run was read whole, and ended, before the event was."""
        # A run that cannot be read has been contained already, and would be again and again.
        with suppress(Fault), blame(run_pk=row.run_pk):
            ended = runs.by_pk(db, row.run_pk)
            graph = self._board.graphs.get(db, ended.dag_version_id)
            self._mourn(db, ActiveRun(ended, graph, []), row, kind, outbox)

    def _count_slots(self, db: sa.Connection, now: datetime) -> list[workers.Worker]:
        roster = workers.list_all(db)
        self._board.admission.sizes = cluster_sizes((w.capacity for w in roster), pools.sizes(db))
        self._board.set_stranded(db, set(workers.stranded(roster)), now)
        return roster

    def _upkeep(
        self,
        db: sa.Connection,
        now: datetime,
        clock: float,
        beats: BrokerHeartbeats | None,
        outbox: Outbox,
    ) -> None:
        roster = self._count_slots(db, now)
        recovery.give_up_silent_workers(db, self._liveness, roster, beats, clock, outbox)
        self._more |= recovery.reap_orphans(db, outbox)
        recovery.republish(db, self._board.unclaimed, roster, clock, outbox)
        self._lifecycle.look_ahead(db, now, now + timedelta(seconds=2 * UPKEEP_SECONDS), outbox)
        self._lifecycle.enforce_timeouts(db, now, outbox)

    def _advance(self, db: sa.Connection, now: datetime, outbox: Outbox) -> None:
        board = self._board
        stirred, board.stirred = board.stirred, set()
        recheck = dict.fromkeys(run for dag_id in sorted(stirred) for run in board.gated_in(dag_id))
        board.touched.update(recheck)
        self._lifecycle.to_start.update(run.info.dag_id for run in recheck)  # see `_make_room`
        for run in list(board.touched):
            with blame(run_pk=run.pk):
                self._offer_ready(db, run, recheck=run in recheck)
        queued = list(board.admit())
        touched, board.touched = board.touched, {}
        for run in touched:
            with blame(run_pk=run.pk):
                if run.save(db, now):
                    board.stir(run.info.dag_id)
                self._lifecycle.end_if_done(db, run, outbox)
        for run, instance in queued:
            outbox.messages.append(message := run.message(instance))
            board.unclaimed.add(message)

    def _offer_ready(self, db: sa.Connection, run: ActiveRun, *, recheck: bool) -> None:
        if run.machine is None:
            return
        while (gated := run.machine.take_waiting_on_past()) or recheck:
            for instance in gated:
                run.gated.setdefault(instance.task_id, []).append(instance)
            check_past_dependencies(db, self._board, run)
            recheck = False
        for instance in run.machine.take_ready():
            self._board.place(run, instance)
