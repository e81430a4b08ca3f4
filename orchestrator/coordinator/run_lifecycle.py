"""Creates, starts and ends runs, and enforces their timeouts, SLAs and deadlines."""

import logging
from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from orchestrator.coordinator import scheduled_runs
from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.coordinator.error_isolation import isolate_errors
from orchestrator.coordinator.open_backfills import Lanes, OpenBackfills
from orchestrator.coordinator.run_commands import RunCommandApplier
from orchestrator.core.reporting.run_summary import summarise, summarise_cancel
from orchestrator.core.run_commands.commands import TimeOut
from orchestrator.core.runs import slas
from orchestrator.core.spec.dag import DagSpec, Reads
from orchestrator.core.states import RunState
from orchestrator.protocol.transport import JOBS, Outbox
from orchestrator.services.bundles import load_requests
from orchestrator.services.runs import deadline_alerts
from orchestrator.services.tasks import log_uploads
from orchestrator.store.bundles import dags, refreshes
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import assets, deadlines, runs

log = logging.getLogger(__name__)


# Keeps a step short when many DAGs are due at once, so that hand-offs go on in between.
_DAGS_PER_STEP = 50
_STARTS_PER_STEP = 50  # shared among those DAGs


class DagQueue:
    """The DAGs that wait for the coordinator's attention.

    Each is in it once, and first come is first served: busy DAGs cannot keep another out.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[str, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, dag_id: str) -> None:
        self._waiting[dag_id] = None

    def update(self, dag_ids: Iterable[str]) -> None:
        for dag_id in dag_ids:
            self.add(dag_id)

    def clear(self) -> None:
        self._waiting.clear()

    def take_some(self) -> list[str]:
        """Remove and return as many as one step should handle."""
        count = min(len(self._waiting), _DAGS_PER_STEP)
        # Sorted, so that their rows are always locked in one order.
        return sorted(self._waiting.popitem(last=False)[0] for _ in range(count))


class RunLifecycle:
    """Keeps track of the DAGs that are due a run or have one queued, and acts on them."""

    def __init__(self, active_runs: ActiveRuns, scheduling: bool) -> None:
        self._active_runs = active_runs
        self._scheduling = scheduling
        self.to_plan = DagQueue()  # DAGs that may be due a new run
        self.to_start = DagQueue()  # DAGs that may have a queued run and room for it
        self.backfills = OpenBackfills(active_runs)
        self._due: dict[str, datetime] = {}
        self._full: set[str] = set()  # due, but at max_active_runs

    def recover(self, db: sa.Connection) -> None:
        """Find the DAGs with queued runs or waiting asset events, as a new leader must."""
        self.to_start.update(sorted(runs.dags_with_queued(db)))
        self.to_start.update(self.backfills.recover(db))
        self.to_plan.update(sorted(assets.dags_with_waiting(db)))

    def capacity_changed(self, dag_id: str) -> None:
        """Note that the DAG may have room for another run."""
        self.to_start.add(dag_id)
        if dag_id in self._full:
            self.to_plan.add(dag_id)

    def has_work(self) -> bool:
        return bool(self.to_plan or self.to_start)

    def next_timer(self) -> datetime | None:
        return min(self._due.values(), default=None)

    def look_ahead(self, db: sa.Connection, now: datetime, until: datetime, outbox: Outbox) -> None:
        """Find the DAGs that are due before `until`, and the runs and reloads that are due now."""
        self.to_start.update(sorted(runs.release_postponed(db, now)))
        if self._scheduling:
            if load_requests.refresh_due_bundles(db, now):
                outbox.wakeups.add(JOBS)
            self._due = {dag: at for dag, at in dags.due(db, until) if dag not in self._full}

    def begin_runs(self, db: sa.Connection, now: datetime, outbox: Outbox) -> None:
        """Create the runs that are due, and start those that have room."""
        for dag_id in [dag_id for dag_id, at in self._due.items() if at <= now]:
            del self._due[dag_id]
            self.to_plan.add(dag_id)
        if not self._scheduling:
            self.to_plan.clear()
        for dag_id in self.to_plan.take_some():
            self._plan(db, dag_id, now, outbox)
        starting = self.to_start.take_some()
        for dag_id in starting:
            # A later date could pass one that is yet to be cleared. Each command brings it back.
            if dag_id in self._active_runs.commands:
                continue
            lanes = self.backfills.advance(db, dag_id, now)
            if lanes.look_again:
                self.capacity_changed(dag_id)
            for lane in lanes.going:
                most = max(1, _STARTS_PER_STEP // len(starting))
                self._start(db, dag_id, lanes, lane, most, now, outbox)

    def _plan(self, db: sa.Connection, dag_id: str, now: datetime, outbox: Outbox) -> None:
        """Create a DAG's due runs."""
        self._full.discard(dag_id)
        with isolate_errors(dag_id=dag_id):
            if dag := dags.to_schedule(db, dag_id):
                spec = self._active_runs.graphs.get(db, dag.dag_version_id).spec
                if scheduled_runs.make_due_runs(db, dag, spec, now, outbox):
                    self._full.add(dag_id)
                self.to_start.add(dag_id)

    def _start(
        self,
        db: sa.Connection,
        dag_id: str,
        lanes: Lanes,
        lane: runs.Lane,
        most: int,
        now: datetime,
        outbox: Outbox,
    ) -> None:
        """Start a lane's queued runs while it has room, after reloading the file if need be.

        After `most` of them, the rest are left for the next step.
        """
        while queued := runs.first_queued(db, dag_id, lane):
            if not most:
                self.to_start.add(dag_id)
                return
            with isolate_errors(run_pk=queued.pk):
                spec = self._active_runs.graphs.get(db, queued.current_version).spec
                running = lanes.members(lane, self._active_runs.running[dag_id].values())
                room = (lane.max_active_runs or spec.max_active_runs) - len(running)
                if room > 0 and not queued.is_pinned and self._may_be_stale(db, spec):
                    has_new_runs = refreshes.make_runs_wait(db, dag_id, room, lane)
                    if load_requests.refresh_for_runs(db, dag_id, has_new_runs):
                        outbox.wakeups.add(JOBS)
                    return
                if room > 0:
                    most -= 1
                    runs.set_state(db, queued.pk, RunState.RUNNING)
                    run = self._active_runs.load(db, queued.pk)
                    self._active_runs.listeners.run_changed(db, outbox, run, RunState.RUNNING)
                elif not self._make_room(db, running, queued.order_date, now):
                    return

    def _may_be_stale(self, db: sa.Connection, spec: DagSpec) -> bool:
        """Whether its file may build another graph by now."""
        if spec.reads is Reads.ENVIRONMENT:
            return self._scheduling and refreshes.environment_may_differ(db, spec.dag_id)
        return spec.reads is not None

    def _make_room(
        self, db: sa.Connection, running: Iterable[ActiveRun], date: datetime, now: datetime
    ) -> bool:
        """Queue a later run again that only waits for the past, so that this past can run."""
        waiting = [run for run in running if run.waiting_on_past and not run.held]
        last = max(waiting, key=lambda run: run.info.order_date, default=None)
        if last is None or last.info.order_date <= date:
            return False
        last.save(db, now)
        runs.set_state(db, last.pk, RunState.QUEUED)
        self._active_runs.drop(last.pk)
        return True

    def enforce_timeouts(self, db: sa.Connection, now: datetime, outbox: Outbox) -> None:
        _settle_deadlines(db, deadlines.due(db, now), now, outbox)
        for run in list(self._active_runs.runs.values()):
            with isolate_errors(run_pk=run.pk):
                _check_slas(db, run, now, outbox)
                if (deadline := run.deadline()) and deadline <= now:
                    reason = (
                        f"the run passed its dagrun_timeout of {run.graph.spec.run_timeout:g} s"
                    )
                    _check_slas(db, run, None, outbox)  # while its instances are at hand
                    applier = RunCommandApplier(db, self._active_runs, now, outbox)
                    if applier.stop(run.row, TimeOut(reason, run.info.started_at)):
                        self.after_timeout(db, run, outbox)

    def after_timeout(self, db: sa.Connection, run: ActiveRun, outbox: Outbox) -> None:
        self._after_end(db, run, RunState.FAILED, "timed_out", outbox)

    def end_if_done(self, db: sa.Connection, run: ActiveRun, outbox: Outbox) -> None:
        """End a run once all its instances have, and their processes are gone."""
        if run.held or run.pk in self._active_runs.aside:
            return
        if run.machine is None:
            self._active_runs.drop(run.pk)
        elif state := run.machine.result():
            actor, stale = run.row.cancelled_by, run.row.refresh_error
            summary = (
                summarise_cancel(run.machine, actor) if actor else summarise(run.machine, stale)
            )
            runs.set_state(db, run.pk, state, summary)
            self._active_runs.listeners.run_changed(db, outbox, run, state)
            self._active_runs.drop(run.pk)
            reason = "task_failure" if state is RunState.FAILED else "success"
            self._after_end(db, run, state, reason, outbox)

    def _after_end(
        self, db: sa.Connection, run: ActiveRun, state: RunState, reason: str, outbox: Outbox
    ) -> None:
        """Queue an ended run's callbacks, and pause its DAG after too many failures."""
        spec = run.graph.spec
        log.info("Run %s of %s ended: %s.", run.info.run_id, spec.dag_id, state)
        self.capacity_changed(spec.dag_id)
        self._active_runs.recheck_past_dependencies(spec.dag_id)
        # `run` would not stay for the next look at these two.
        if not self._scheduling and log_uploads.queue_ready(db, current_time(db)):
            outbox.wakeups.add(JOBS)
        if spec.deadlines:
            _settle_deadlines(db, deadlines.of_run(db, run.pk), current_time(db), outbox)
        if run.row.cancelled_by:  # which calls nothing back, with teardowns or without
            return
        _check_slas(db, run, None, outbox)
        failed = state is RunState.FAILED
        if spec.has_failure_callback if failed else spec.has_success_callback:
            run.queue_callbacks(db, outbox, reason)
        most = spec.max_consecutive_failed_runs if self._scheduling else 0  # `run` knows no pause
        if failed and most and runs.latest_states(db, spec.dag_id, most) == [state] * most:
            dags.set_paused(
                db, spec.dag_id, True, f"It was paused after {most} failed runs in a row."
            )


def _settle_deadlines(
    db: sa.Connection, among: list[deadlines.Deadline], now: datetime, outbox: Outbox
) -> None:
    if deadline_alerts.settle(db, among, now):
        outbox.wakeups.add(JOBS)


def _check_slas(db: sa.Connection, run: ActiveRun, now: datetime | None, outbox: Outbox) -> None:
    """Queue the callbacks for the SLAs that were missed by `now`.

    With None, all that are left: what is not done when a run ends will not be done in time.
    """
    due = {task: at for task, at in run.sla_deadlines.items() if now is None or at <= now}
    if not due:
        return
    run.sla_deadlines = {t: at for t, at in run.sla_deadlines.items() if t not in due}
    unreported = slas.deadlines(run.graph.spec, run.info, runs.sla_checked_until(db, run.pk))
    if fresh := [task for task in due if task in unreported]:
        runs.set_sla_checked(db, run.pk, max(due.values()))
    if missed := slas.missed(fresh, run.by_id.values()):
        run.queue_callbacks(db, outbox, "sla_miss", missed_sla=missed)
