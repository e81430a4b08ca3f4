"""Stores the effects on a run of a clear, a mark, a cancel, a timeout or fail_fast."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.coordinator.command_queue import WaitingCommand
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.run_commands.commands import Cancel, FailFast, Stop, TimeOut
from orchestrator.core.run_commands.run_change import RunChange
from orchestrator.core.states import OPEN_RUN_STATES, RunState, TaskState
from orchestrator.protocol.transport import Outbox
from orchestrator.services.runs import deadline_alerts
from orchestrator.services.runs.command_plans import STALE, Plan, Planned
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.runs import attempts, commands, instances, overrides, runs, xcoms

_ACTOR = "coordinator"


class RunIsLarge(Exception):
    """A command has come to runs that must be set aside for it. Nothing of it is stored."""

    def __init__(self, run_pks: set[int]) -> None:
        self.run_pks = run_pks


class Decided(NamedTuple):
    """What a command comes to: its result, and the changes that are to be stored."""

    command: commands.Command
    result: commands.Result
    changes: tuple[Planned, ...] = ()
    dag_version_id: int = 0  # that its own run has afterwards
    size: int = 0  # how many instances were read for it

    def version_of(self, run: runs.Run) -> int:
        return self.dag_version_id if run.pk == self.command.run_pk else run.dag_version_id


def decide(
    db: sa.Connection,
    graphs: GraphCache,
    command: commands.Command,
    now: datetime,
    before_reading: Callable[[int], None],
) -> Decided:
    """Work out what a command does, or why it is refused. It writes nothing."""
    body, result = command.body, commands.Result()
    if isinstance(body, Stop) and not _still_applies(db, command.run_pk, body):
        return Decided(command, result)
    plan = Plan(db, graphs, command.run_pk, now, before_reading)
    match body:
        case TimeOut():
            plan.own.change.time_out(body.reason)
        case FailFast():
            plan.own.change.fail_fast(body.failed_task)
        case _:
            try:
                result = commands.Result(**asdict(plan.work_out(body, command.actor)))
            except BadInput as refusal:
                return Decided(command, commands.Result(refusal=str(refusal)), size=plan.size)
            if not (isinstance(body, Cancel) or plan.own.change.is_revised):
                return Decided(command, result, size=plan.size)
    return Decided(command, result, tuple(plan), plan.dag_version_id, plan.size)


def _still_applies(db: sa.Connection, run_pk: int, stop: Stop) -> bool:
    """Whether no earlier command has taken away its cause, while it waited for its turn."""
    run = runs.by_pk(db, run_pk)
    if run.info.state is not RunState.RUNNING:
        return False
    if isinstance(stop, TimeOut):
        return run.info.started_at == stop.started_at and not run.cancelled_by
    rows = instances.read(db, [stop.instance_id])
    return any(row.state is TaskState.FAILED and row.token for row in rows)


def store_instances(
    db: sa.Connection, run_pk: int, change: RunChange, now: datetime, outbox: Outbox
) -> None:
    """Store what a change does to task instances, with their tries and XComs."""
    by_reason = defaultdict(list)
    for instance_id, reason in change.stopped.items():
        by_reason[reason].append(instance_id)
    for reason, ids in by_reason.items():
        outbox.wakeups.update(attempts.record_stopped(db, ids, reason))
    xcoms.clear(db, change.stale_xcoms)
    instances.save(db, run_pk, change.changed, now)


class RunCommandApplier:
    """Works out and stores changes to runs, within one step.

    No worker can change a run that it has read, until the transaction ends.
    """

    def __init__(
        self, db: sa.Connection, active_runs: ActiveRuns, now: datetime, outbox: Outbox
    ) -> None:
        self._db, self._active_runs, self._now, self._outbox = db, active_runs, now, outbox

    def apply(self, command: commands.Command) -> Decided:
        """Raises RunIsLarge if that would take too long."""
        graphs, most = self._active_runs.graphs, self._active_runs.most
        decided = decide(self._db, graphs, command, self._now, self._lock_small_run)
        if most and sum(len(change.changed) for _, change in decided.changes) > most:
            raise RunIsLarge({run.pk for run, _ in decided.changes})
        self._store(decided)
        return decided

    def complete(self, decided: Decided) -> None:
        """Store what is left of a command that was worked out beside the steps."""
        for run, _ in decided.changes:
            self._lock_run(run.pk)
            now_stored = runs.lookup_pk(self._db, run.pk)
            if now_stored is None or now_stored.dag_version_id != run.dag_version_id:
                raise Conflict(STALE)
        self._store(decided)

    def stop(self, run: runs.Run, stop: Stop) -> bool:
        """Apply it and return True, or for a large run store it as a command."""
        try:
            return bool(self.apply(commands.Command(run.pk, stop, _ACTOR, None)).changes)
        except RunIsLarge as large:
            command_id = commands.add(self._db, run.pk, stop, _ACTOR, by_task=True)
            self._active_runs.commands.add(
                it := WaitingCommand(command_id, run.pk, run.info.dag_id)
            )
            self._active_runs.set_aside_for(self._db, it, large.run_pks, self._now)
            return False

    def _lock_small_run(self, pk: int) -> None:
        if self._active_runs.is_large(self._db, pk):
            raise RunIsLarge({pk})
        self._lock_run(pk)

    def _lock_run(self, pk: int) -> None:
        if active := self._active_runs.runs.get(pk):
            active.save(self._db, self._now)
        runs.lock(self._db, pk)
        if pk in self._active_runs.aside:
            instances.lock_claimed(self._db, pk)
        else:
            instances.lock_in_use(self._db, pk)

    def _store(self, decided: Decided) -> None:
        db = self._db
        for run, change in decided.changes:
            version = decided.version_of(run)
            if version != run.dag_version_id:
                instances.leave_version(db, run.pk, run.dag_version_id)
            store_instances(db, run.pk, change, self._now, self._outbox)
            for instance_id in change.unqueued:
                self._active_runs.unclaimed.forget(instance_id)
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
