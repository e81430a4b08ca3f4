"""One step of the coordinator: take in what happened, decide what follows, store it."""

from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.coordinator import pauses, recovery
from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.coordinator.command_queue import WaitingCommand
from orchestrator.coordinator.error_isolation import IsolatedError, isolate_errors
from orchestrator.coordinator.large_runs import LargeRuns
from orchestrator.coordinator.past_dependencies import check_past_dependencies
from orchestrator.coordinator.run_commands import Decided, RunCommandApplier, RunIsLarge
from orchestrator.coordinator.run_lifecycle import RunLifecycle
from orchestrator.core.run_commands.commands import FailFast, TimeOut
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.scheduling.slot_limits import cluster_sizes
from orchestrator.core.scheduling.worker_health import BrokerHeartbeats, Liveness
from orchestrator.core.states import TaskState
from orchestrator.protocol.transport import JOBS, Outbox
from orchestrator.services.tasks import log_uploads
from orchestrator.store import events
from orchestrator.store.bundles import previews
from orchestrator.store.cluster import findings, pools, receipts, workers
from orchestrator.store.db.database import Database
from orchestrator.store.events import Event, Kind
from orchestrator.store.runs import approvals, commands, instances, remote_logs, runs
from orchestrator.store.secrets import states

HOUSEKEEPING_SECONDS = 1.0
_CLEANUP_SECONDS = 60.0
_COMMANDS_PER_STEP, _INSTANCES_LIKE_A_COMMAND = 25, 80
INSTANCES_PER_STEP = 2_000  # of one run. One that has more is large
_SIDE_POLL_SECONDS = 0.02


class Engine:
    """Makes the coordinator's steps, each within a transaction that its caller holds.

    Its memory is good only while every step commits. Make a new one after one that did not.
    """

    def __init__(
        self, liveness: Liveness, *, scheduling: bool = True, side: Database | None = None
    ) -> None:
        """With `side`, which has connections of its own, large runs are worked on beside steps."""
        self._liveness = liveness
        self._active_runs = ActiveRuns(INSTANCES_PER_STEP if side else None)
        self._large_runs = side and LargeRuns(self._active_runs, side, INSTANCES_PER_STEP)
        self._lifecycle = RunLifecycle(self._active_runs, scheduling)
        self._loaded = False
        self._has_more_work = False
        self._stepped_at = self._seconds_per_event = 0.0
        self._next_housekeeping = self._next_cleanup = 0.0

    def transaction(self, database: Database) -> AbstractContextManager[sa.Connection]:
        """The transaction for the next step, which may hold the work on a large run already."""
        return (
            self._large_runs.transaction(database) if self._large_runs else database.transaction()
        )

    def close(self) -> None:
        """Roll back the work on large runs that no step has completed."""
        if self._large_runs:
            self._large_runs.abandon()

    def step(
        self, db: sa.Connection, now: datetime, clock: float, beats: BrokerHeartbeats | None
    ) -> Outbox:
        """Handle the stored events, and return what is to be sent after the commit.

        `now` is the database's time, and `clock` this process's monotonic one.
        """
        outbox = Outbox()
        if self._large_runs:
            self._tend_large_runs(db, self._large_runs, now, outbox)
        if not self._loaded:
            self._active_runs.update_placements(db, now)
            self._load(db)
        batch = events.drain(db)
        self._has_more_work = len(batch) == events.BATCH
        self._seconds_per_event = (clock - self._stepped_at) / max(1, len(batch))
        self._stepped_at = clock
        by_kind: defaultdict[str, list[Event]] = defaultdict(list)
        for event in batch:
            by_kind[event.kind].append(event)

        if given := by_kind[Kind.COMMAND]:
            self._hear_of_commands(db, [event.subject for event in given])
        self._apply_commands(db, now, outbox)
        died = by_kind[Kind.TASK_DIED] + by_kind[Kind.CALLBACKS_LOST]
        self._take_outcomes(db, by_kind[Kind.TASK], died, now, outbox)
        if deleted := by_kind[Kind.RUNS_DELETED]:
            self._active_runs.forget_deleted(db, {event.dag_id for event in deleted})
        for dag_id in dict.fromkeys(event.dag_id for event in by_kind[Kind.DAG]):
            pauses.sync_with_pause(db, self._active_runs, dag_id, now)
        self._lifecycle.backfills.note(event.dag_id for event in by_kind[Kind.BACKFILL])
        starting = by_kind[Kind.RUN_QUEUED] + by_kind[Kind.BACKFILL]
        self._lifecycle.to_start.update(event.dag_id for event in starting)
        self._lifecycle.to_plan.update(e.dag_id for e in by_kind[Kind.DAG] + by_kind[Kind.ASSET])
        if clock >= self._next_housekeeping:
            self._next_housekeeping = clock + HOUSEKEEPING_SECONDS
            self._housekeeping(db, now, clock, beats, outbox)
        elif by_kind[Kind.CAPACITY]:
            self._count_slots(db, now)
        self._lifecycle.begin_runs(db, now, outbox)
        self._active_runs.wake_sleepers(now)
        self._advance(db, now, outbox)
        return outbox

    def has_work(self) -> bool:
        """Whether the last step has left something to do at once."""
        active_runs = self._active_runs
        left = (
            active_runs.dags_to_recheck or active_runs.touched or active_runs.commands.next_small()
        )
        return bool(self._has_more_work or left or self._lifecycle.has_work())

    def next_timer(self) -> datetime | None:
        """Return when the first retry, reschedule or scheduled run is due."""
        timers = (self._active_runs.next_timer(), self._lifecycle.next_timer())
        return min(filter(None, timers), default=None)

    def idle_seconds(self, now: datetime, clock: float) -> float:
        """Return how long the next step can wait, if no event comes."""
        if self.has_work():
            return 0
        seconds = self._next_housekeeping - clock
        if self._active_runs.aside:
            seconds = min(seconds, _SIDE_POLL_SECONDS)
        if timer := self.next_timer():
            seconds = min(seconds, (timer - now).total_seconds())
        return max(0, seconds)

    def backlog_seconds(self) -> float:
        """Return how long the messages that wait will keep the workers busy, at the latest pace."""
        return self._active_runs.admission.backlog() * self._seconds_per_event

    def _load(self, db: sa.Connection) -> None:
        """Read the runs that are running, or that still have processes."""
        self._active_runs.listeners.note_workers(workers.list_all(db))
        running = runs.running_pks(db)
        for pk in sorted(running | instances.runs_with_claims(db)):
            try:
                with isolate_errors(run_pk=pk):
                    self._active_runs.load(db, pk)
            except IsolatedError:
                if pk in running:  # else it has been contained, and its attempts are dying
                    raise
        self._lifecycle.recover(db)
        self._hear_of_commands(db, None)
        self._loaded = True

    def _apply_commands(self, db: sa.Connection, now: datetime, outbox: Outbox) -> None:
        """Apply as many as fit in a step. Those for one run that follow each other go together."""
        active_runs, left = self._active_runs, _COMMANDS_PER_STEP
        applier = RunCommandApplier(db, active_runs, now, outbox)
        waiting = active_runs.commands.next_small()
        while waiting:
            with isolate_errors(command_id=waiting.id):
                following, left = None, left - 1
                try:
                    command = commands.pending(db, waiting.id)
                    decided = applier.apply(command) if command else None
                except RunIsLarge as large:
                    active_runs.set_aside_for(db, waiting, large.run_pks, now)
                else:
                    following = self._end_command(db, waiting, decided, now, outbox)
                    left -= decided.size // _INSTANCES_LIKE_A_COMMAND if decided else 0
            waiting = following or (active_runs.commands.next_small() if left > 0 else None)

    def _end_command(
        self,
        db: sa.Connection,
        waiting: WaitingCommand,
        decided: Decided | None,
        now: datetime,
        outbox: Outbox,
    ) -> WaitingCommand | None:
        """Store a command's result, see to what follows, and return the next one for its run."""
        active_runs, dag_ids = self._active_runs, [waiting.dag_id]
        if decided:
            commands.set_result(db, waiting.id, decided.result)
            for run, change in decided.changes:
                dag_ids.append(run.info.dag_id)
                if isinstance(decided.command.body, TimeOut):
                    self._lifecycle.after_timeout(db, active_runs.runs[run.pk], outbox)
                elif not isinstance(decided.command.body, FailFast):
                    pauses.exempt(db, decided.command, run, change)
                    pauses.sync_with_pause(db, active_runs, run.info.dag_id, now)
        for dag_id in dag_ids:
            self._lifecycle.capacity_changed(dag_id)
            active_runs.dags_to_recheck.add(dag_id)
        return active_runs.commands.remove(waiting)

    def _tend_large_runs(
        self, db: sa.Connection, large_runs: LargeRuns, now: datetime, outbox: Outbox
    ) -> None:
        large_runs.start_jobs(now)
        if prepared := large_runs.end_job(db, now, outbox):
            waiting, decided = prepared
            with isolate_errors(command_id=waiting.id):
                if decided:
                    RunCommandApplier(db, self._active_runs, now, outbox).complete(decided)
                self._end_command(db, waiting, decided, now, outbox)

    def _hear_of_commands(self, db: sa.Connection, ids: list[int] | None) -> None:
        for found in commands.list_pending(db, ids):
            self._active_runs.commands.add(WaitingCommand(*found))

    def _take_outcomes(
        self,
        db: sa.Connection,
        ended: list[Event],
        died: list[Event],
        now: datetime,
        outbox: Outbox,
    ) -> None:
        """Take in the attempts that have ended or died, and apply fail_fast."""
        owed_callbacks = {event.subject: event.kind for event in died}
        failing: dict[int, tuple[runs.Run, FailFast]] = {}
        for row in instances.read(db, {event.subject for event in ended + died}):
            if (run := self._active_runs.runs.get(row.run_pk)) is None:
                if row.id in owed_callbacks:
                    self._queue_callbacks_of_ended_run(db, row, owed_callbacks[row.id], outbox)
                continue
            with isolate_errors(run_pk=run.pk):
                self._active_runs.sync(run, row)
                self._active_runs.recheck_past_dependencies(run.info.dag_id)
                if row.state is TaskState.FAILED and row.token and run.graph.spec.fail_fast:
                    name = instance_name(row.task_id, row.map_index)
                    failing[run.pk] = run.row, FailFast(name, row.id)
                if row.id in owed_callbacks:
                    self._queue_failure_callbacks(db, run, row, owed_callbacks[row.id], outbox)
        for pk, (failed_run, stop) in failing.items():
            with isolate_errors(run_pk=pk):
                RunCommandApplier(db, self._active_runs, now, outbox).stop(failed_run, stop)

    def _queue_failure_callbacks(
        self, db: sa.Connection, run: ActiveRun, row: instances.Row, kind: str, outbox: Outbox
    ) -> None:
        """Have a worker run the callbacks that a dead attempt could not."""
        self._active_runs.listeners.attempt_died(db, outbox, run, row)
        task = run.graph.tasks.get(row.task_id)
        failed = row.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY)
        if (
            task
            and row.token
            and (kind == Kind.CALLBACKS_LOST or (failed and task.reports_failure))
        ):
            info = instances.to_info(row)
            run.queue_callbacks(db, outbox, row.reason or row.state, task=info, instance_id=row.id)

    def _queue_callbacks_of_ended_run(
        self, db: sa.Connection, row: instances.Row, kind: str, outbox: Outbox
    ) -> None:
        """Queue the failure callbacks of an attempt whose run has already ended.

        That happens if the run was read whole, and ended, before the attempt's event was read.
        """
        # A run that cannot be read has been contained already, and would be again and again.
        with suppress(IsolatedError), isolate_errors(run_pk=row.run_pk):
            ended = runs.by_pk(db, row.run_pk)
            graph = self._active_runs.graphs.get(db, ended.dag_version_id)
            self._queue_failure_callbacks(db, ActiveRun(ended, graph, []), row, kind, outbox)

    def _count_slots(self, db: sa.Connection, now: datetime) -> list[workers.Worker]:
        """Update the sizes of queues and pools, and return the workers."""
        known_workers = workers.list_all(db)
        self._active_runs.listeners.note_workers(known_workers)
        self._active_runs.admission.sizes = cluster_sizes(
            (w.capacity for w in known_workers), pools.sizes(db)
        )
        self._active_runs.update_placements(db, now)
        self._active_runs.set_unstartable(db, set(workers.unstartable_tasks(known_workers)), now)
        return known_workers

    def _housekeeping(
        self,
        db: sa.Connection,
        now: datetime,
        clock: float,
        beats: BrokerHeartbeats | None,
        outbox: Outbox,
    ) -> None:
        """Recover from lost workers and messages, look for due runs, and enforce timeouts."""
        known_workers = self._count_slots(db, now)
        recovery.remove_lost_workers(db, self._liveness, known_workers, beats, clock, outbox)
        self._has_more_work |= recovery.fail_orphaned_attempts(db, known_workers, outbox)
        recovery.republish(db, self._active_runs.unclaimed, known_workers, clock, outbox)
        if clock >= self._next_cleanup:
            self._next_cleanup = clock + _CLEANUP_SECONDS
            receipts.delete_old(db, now)
            findings.delete_old(db, now)
            previews.delete_old(db, now)
            states.delete_expired(db, now)
            remote_logs.drop_restored(db, now)
        if log_uploads.queue_ready(db, now):
            outbox.wakeups.add(JOBS)
        self._lifecycle.look_ahead(
            db, now, now + timedelta(seconds=2 * HOUSEKEEPING_SECONDS), outbox
        )
        self._lifecycle.enforce_timeouts(db, now, outbox)
        self._has_more_work |= approvals.time_out(db, now)

    def _advance(self, db: sa.Connection, now: datetime, outbox: Outbox) -> None:
        """Queue what is ready and fits, store all changes, and end the runs that are done."""
        active_runs = self._active_runs
        dags_to_recheck, active_runs.dags_to_recheck = active_runs.dags_to_recheck, set()
        recheck = dict.fromkeys(
            run
            for dag_id in sorted(dags_to_recheck)
            for run in active_runs.runs_waiting_on_past(dag_id)
        )
        active_runs.touched.update(recheck)
        self._lifecycle.to_start.update(run.info.dag_id for run in recheck)  # see `_make_room`
        for run in list(active_runs.touched):
            with isolate_errors(run_pk=run.pk):
                self._offer_ready(db, run, recheck=run in recheck)
                if run.machine and run.machine.is_outgrown:
                    active_runs.set_aside(db, run.pk, now)
        queued = list(active_runs.admit())
        touched, active_runs.touched = active_runs.touched, {}
        for run in touched:
            with isolate_errors(run_pk=run.pk):
                if run.save(db, now):
                    active_runs.recheck_past_dependencies(run.info.dag_id)
                run.override_jobs.ask(db, outbox, run.by_id.values())
                if run.is_behind:
                    active_runs.touched[run] = None
                else:
                    self._lifecycle.end_if_done(db, run, outbox)
        for run, instance, overtakes in queued:
            outbox.messages.append(message := run.message(instance, overtakes))
            active_runs.unclaimed.add(message)

    def _offer_ready(self, db: sa.Connection, run: ActiveRun, *, recheck: bool) -> None:
        """Put a run's ready instances in the queue for slots, if the previous run allows."""
        if run.machine is None:
            return
        run.machine.go_on()
        for _ in range(min(len(run.unplaced), INSTANCES_PER_STEP)):
            self._active_runs.place(run, run.unplaced.pop())
        while (waiting_on_past := run.machine.take_waiting_on_past()) or recheck:
            for instance in waiting_on_past:
                run.waiting_on_past.setdefault(instance.task_id, []).append(instance)
            check_past_dependencies(db, self._active_runs, run)
            recheck = False
        for instance in run.machine.take_ready():
            self._active_runs.place(run, instance)
