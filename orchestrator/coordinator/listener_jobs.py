"""Queues the jobs that tell listeners of what no attempt can: runs, dead attempts and marks."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.core.run_commands.run_change import RunChange
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.states import RunState, TaskState
from orchestrator.protocol.cluster.background_jobs import CallListeners
from orchestrator.protocol.listeners import RUN_HOOKS, TASK_HOOKS, StateChange
from orchestrator.protocol.transport import JOBS, Outbox
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.runs import instances, runs

_CHANGES_PER_JOB = 100
_CANCELLED = "Dag Run's state was manually set to `failed`."


class ListenerJobs:
    """Adds a job for each change that someone listens for, in the transaction that stores it.

    A DAG's spec has the hooks that were there when it was loaded. The workers tell of those that
    have been installed on them since.
    """

    def __init__(self) -> None:
        self._of_workers: frozenset[str] = frozenset()

    def note_workers(self, roster: Collection[workers.Worker]) -> None:
        if roster:  # else the last of them has died, which is worth telling those that follow
            self._of_workers = frozenset(hook for each in roster for hook in each.listener_hooks)

    def has_any(self, spec: DagSpec) -> bool:
        """Whether anything listens to the runs of this DAG."""
        return bool(self._of_workers or spec.listener_hooks)

    def run_changed(
        self, db: sa.Connection, outbox: Outbox, run: ActiveRun, state: RunState
    ) -> None:
        """Tell that a run has started, or has ended in this state."""
        if state is RunState.FAILED:
            message = _CANCELLED if run.row.cancelled_by else "task_failure"
        else:
            message = "started" if state is RunState.RUNNING else "success"
        self._add(db, outbox, run, [StateChange(RUN_HOOKS[state], message)])

    def attempt_died(
        self, db: sa.Connection, outbox: Outbox, run: ActiveRun, row: instances.Row
    ) -> None:
        """Tell of an attempt that could not do so itself."""
        if row.token and (hook := TASK_HOOKS.get(row.state)):
            info = instances.to_info(row)
            change = StateChange(hook, row.reason or "", info, TaskState.RUNNING)
            self._add(db, outbox, run, [change], instance_id=row.id)

    def command_applied(
        self, db: sa.Connection, outbox: Outbox, run: ActiveRun, change: RunChange
    ) -> None:
        """Tell of the tasks that were marked or stopped, and of the run if that has ended it."""
        if not self.has_any(run.graph.spec):
            return
        marked = {instance.id for instance in change.marked}
        changes = [
            _of_marked(row)
            if row.id in marked
            else StateChange(hook, row.reason or "", instances.to_info(row), TaskState.RUNNING)
            for row in sorted(instances.read(db, {*marked, *change.stopped}), key=lambda r: r.id)
            if (hook := TASK_HOOKS.get(row.state))
        ]
        if change.state is RunState.FAILED:
            message = _CANCELLED if change.cancelled_by else "timed_out"
            changes.append(StateChange(RUN_HOOKS[RunState.FAILED], message))
        elif change.state is RunState.SUCCESS:
            changes.append(StateChange(RUN_HOOKS[RunState.SUCCESS], change.reason or ""))
        self._add(db, outbox, run, changes)

    def _add(
        self,
        db: sa.Connection,
        outbox: Outbox,
        run: ActiveRun,
        changes: Sequence[StateChange],
        instance_id: int | None = None,
    ) -> None:
        hooks = self._of_workers.union(run.graph.spec.listener_hooks)
        if not (heard := tuple(change for change in changes if change.hook in hooks)):
            return
        info = runs.by_pk(db, run.pk).info
        task = heard[0].task if instance_id else None  # whose log gets the output
        for at in range(0, len(heard), _CHANGES_PER_JOB):
            part = heard[at : at + _CHANGES_PER_JOB]
            version = run.row.dag_version_id
            jobs.add(db, CallListeners(run.pk, version, info, "", task, instance_id, changes=part))
        outbox.wakeups.add(JOBS)


def _of_marked(row: instances.Row) -> StateChange:
    message = f"TaskInstance's state was manually set to `{row.state}`."
    return StateChange(TASK_HOOKS[row.state], message, instances.to_info(row))
