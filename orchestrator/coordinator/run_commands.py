"""Stores the effects on a run of a clear, a mark, a cancel, a timeout or fail_fast."""

from collections import defaultdict
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import asdict

from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.core.errors import BadInput
from orchestrator.core.run_commands.commands import Cancel, RunCommand
from orchestrator.core.run_commands.run_change import RunChange
from orchestrator.core.states import OPEN_RUN_STATES, RunState
from orchestrator.protocol.transport import Outbox
from orchestrator.services.runs import deadline_alerts
from orchestrator.services.runs.command_plans import Plan, Planned
from orchestrator.store.runs import attempts, commands, instances, overrides, runs, xcoms


class RunCommandApplier:
    """Works out one change to a run, and stores it.

    No worker can change a run that it has read, until the transaction ends.
    """

    def __init__(
        self, db: sa.Connection, active_runs: ActiveRuns, pk: int, now: datetime, outbox: Outbox
    ) -> None:
        self._db, self._active_runs, self._now, self._outbox = db, active_runs, now, outbox
        self._plan = Plan(db, active_runs.graphs, pk, now, before_reading=self._lock_run)
        self.changed_runs: list[Planned] = []

    def apply(self, command: RunCommand, actor: str) -> commands.Result:
        """Apply a person's command, and return its effects or why it is refused."""
        try:
            effects = self._plan.work_out(command, actor)
        except BadInput as refusal:
            return commands.Result(refusal=str(refusal))
        if isinstance(command, Cancel) or self._plan.own.change.is_revised:
            self._store()
        return commands.Result(**asdict(effects))

    def time_out(self, reason: str) -> None:
        self._plan.own.change.time_out(reason)
        self._store()

    def fail_fast(self, failed_task: str) -> None:
        self._plan.own.change.fail_fast(failed_task)
        self._store()

    def _lock_run(self, pk: int) -> None:
        if active := self._active_runs.runs.get(pk):
            active.save(self._db, self._now)
        runs.lock(self._db, pk)
        instances.lock_in_use(self._db, pk)

    def _store(self) -> None:
        db, plan = self._db, self._plan
        for run, change in plan:
            version = plan.dag_version_id if run is plan.own.run else run.dag_version_id
            self._stop_attempts(change)
            xcoms.clear(db, change.stale_xcoms)
            if version != run.dag_version_id:
                instances.leave_version(db, run.pk, run.dag_version_id)
            instances.save(db, run.pk, change.changed, self._now)
            if change.is_revised:
                runs.revise(db, run.pk, version)
                if change.graph.spec.has_overrides:
                    overrides.forget_ahead(db, run.pk)
            if change.cancelled_by != run.cancelled_by:
                runs.set_cancelled_by(db, run.pk, change.cancelled_by)
            if change.state is not None:
                runs.set_state(db, run.pk, change.state, change.reason)
            if change.needs_no_turn:  # so it ends in this step, whatever max_active_runs says
                runs.set_state(db, run.pk, RunState.RUNNING)
            loaded = self._active_runs.load(db, run.pk)
            if change.state in OPEN_RUN_STATES and loaded.graph.spec.deadlines:
                deadline_alerts.start_again(db, run.pk, run.info, self._now)
            self._active_runs.listeners.command_applied(db, self._outbox, loaded, change)
            if change.needs_no_turn:
                self._active_runs.listeners.run_changed(db, self._outbox, loaded, RunState.RUNNING)
            self.changed_runs.append(Planned(run, change))

    def _stop_attempts(self, change: RunChange) -> None:
        by_reason = defaultdict(list)
        for instance_id, reason in change.stopped.items():
            by_reason[reason].append(instance_id)
        for reason, ids in by_reason.items():
            self._outbox.wakeups.update(attempts.record_stopped(self._db, ids, reason))
        for instance_id in change.unqueued:
            self._active_runs.unclaimed.forget(instance_id)
