"""Changing a run's course from outside: clear, mark, cancel, a timeout, fail_fast."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from orchestrator.coordinator.board import Board
from orchestrator.core import interventions as rules
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.instance import Instance
from orchestrator.core.interventions import Cancel, Clear, Intervention, Mark
from orchestrator.core.states import IN_FLIGHT_STATES, OPEN_RUN_STATES, RunState, TaskState
from orchestrator.core.transport import Outbox
from orchestrator.store import attempts, commands, instances, runs, xcoms


class Intervening:
    """A run as stored, which no worker can change until the transaction ends."""

    def __init__(
        self, db: sa.Connection, board: Board, pk: int, now: datetime, outbox: Outbox
    ) -> None:
        self._db, self._board, self._now, self._outbox = db, board, now, outbox
        if active := board.runs.get(pk):
            active.save(db, now)
        instances.freeze(db, pk)
        self.run = runs.by_pk(db, pk)
        self._graph = board.graphs.get(db, self.run.dag_version_id)
        self._instances = instances.load(db, pk)
        self._changed: list[Instance] = []
        if not self._instances:  # it has not started
            self._instances = rules.placeholders(self._graph)
            instances.save(db, pk, self._instances, now)

    def apply(self, command: Intervention, actor: str) -> commands.Result:
        try:
            match command:
                case Clear():
                    chosen = self._clear(command, actor)
                case Mark():
                    chosen = self._mark(command, actor)
                case Cancel():
                    chosen = self._cancel(actor)
        except BadInput as refusal:  # raised before anything changes
            return commands.Result(refusal=str(refusal))
        return commands.Result(tuple(instance.name for instance in chosen))

    def time_out(self, reason: str) -> None:
        for instance in self._interrupt(rules.unfinished(self._instances), reason):
            rules.abandon(instance, reason, self._now)
        self._finish(RunState.FAILED, reason)

    def fail_fast(self, culprit: str) -> None:
        reason = f"{culprit} failed, and the DAG has fail_fast"
        for instance in self._interrupt(rules.cut_short(self._graph, self._instances), reason):
            if instance.state is TaskState.RUNNING:
                rules.force(instance, TaskState.FAILED, reason, self._now)
            else:
                rules.abandon(instance, reason, self._now)
        self._finish()

    def _clear(self, clear: Clear, actor: str) -> list[Instance]:
        version = clear.dag_version or self.run.dag_version_id
        self._graph = self._board.graphs.get(self._db, version)
        chosen = rules.to_clear(self._graph, self._instances, clear.selection)
        if not chosen and version == self.run.dag_version_id:
            return []
        misfits = rules.misfits(self._graph, self._instances)
        for instance in self._interrupt(misfits, f"{actor} moved the run to newer code"):
            rules.force(instance, TaskState.REMOVED, "the newer code has no such task", self._now)
        # Or a task that is no longer mapped would still be read as a list.
        xcoms.clear(self._db, [i.id for i in misfits if i.task_id in self._graph.tasks])
        if version != self.run.dag_version_id:
            instances.leave_version(self._db, self.run.pk, self.run.dag_version_id)
            chosen += rules.revived(self._graph, self._instances)
        self._reset(chosen, f"cleared by {actor}")
        self._revise(chosen, version)
        return chosen

    def _mark(self, mark: Mark, actor: str) -> list[Instance]:
        reason = f"marked {mark.state} by {actor}"
        chosen = self._interrupt(rules.touched(self._graph, self._instances, mark), reason)
        if chosen:
            self._reset(rules.to_reconsider(self._graph, self._instances, chosen), reason)
            for instance in chosen:
                rules.force(instance, mark.state, reason, self._now)
            self._revise(chosen, self.run.dag_version_id)
        return chosen

    def _cancel(self, actor: str) -> list[Instance]:
        if self.run.info.state not in OPEN_RUN_STATES:
            raise Conflict(f"The run has already ended: {self.run.info.state}.")
        reason = f"cancelled by {actor}"
        chosen = self._interrupt(rules.unfinished(self._instances), reason)
        for instance in chosen:
            rules.force(instance, TaskState.FAILED, reason, self._now)
        self._finish(RunState.FAILED, reason)
        return chosen

    def _reset(self, chosen: list[Instance], reason: str) -> None:
        xcoms.clear(self._db, [instance.id for instance in chosen if instance.tries])
        for instance in self._interrupt(chosen, reason):
            rules.reset(instance, self._graph)

    def _interrupt(self, chosen: Iterable[Instance], reason: str) -> list[Instance]:
        """Call it before changing them. Workers kill what has lost its token."""
        chosen = list(chosen)
        self._changed += chosen
        busy = [i.id for i in chosen if i.held or i.reschedules]
        self._outbox.bells.update(attempts.note_stopped(self._db, busy, reason))
        for instance in chosen:
            if instance.state in IN_FLIGHT_STATES:
                self._board.unclaimed.forget(instance.id)
        return chosen

    def _revise(self, chosen: list[Instance], dag_version_id: int) -> None:
        new_code = dag_version_id != self.run.dag_version_id
        for instance in rules.withdraw(self._graph, self._instances, chosen, new_code=new_code):
            self._changed.append(instance)
            self._board.unclaimed.forget(instance.id)
        runs.revise(self._db, self.run.pk, dag_version_id)
        self._finish(None if self.run.info.state in OPEN_RUN_STATES else RunState.QUEUED)

    def _finish(self, state: RunState | None = None, reason: str | None = None) -> None:
        instances.save(self._db, self.run.pk, dict.fromkeys(self._changed), self._now)
        if state is not None:
            runs.set_state(self._db, self.run.pk, state, reason)
        self._board.load(self._db, self.run.pk)
