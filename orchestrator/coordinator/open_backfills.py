"""Takes backfills to their end: clears or cancels their runs, paces them, and completes them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.coordinator import unstarted_runs
from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.core import struct_json
from orchestrator.core.run_commands.commands import Cancel, Clear
from orchestrator.core.states import RunState
from orchestrator.store.bundles import dags
from orchestrator.store.runs import backfills, commands
from orchestrator.store.runs.backfills import Backfill
from orchestrator.store.runs.runs import DAG_LANE, Lane

# Keeps a step short, though a backfill may have thousands of runs to clear or cancel.
_COMMANDS_PER_STEP = 25


class Lanes(NamedTuple):
    """The lanes in which a DAG's runs start: its own, and those of its backfills."""

    going: tuple[Lane, ...] = (DAG_LANE,)
    backfill_ids: frozenset[int | None] = frozenset()  # of those that have one, going or not
    look_again: bool = False  # in the next step

    def members(self, lane: Lane, runs: Collection[ActiveRun]) -> Collection[ActiveRun]:
        """Those of the DAG's runs that count towards a lane's limit."""
        if not self.backfill_ids:
            return runs
        if lane.backfill_id is None:
            return [run for run in runs if run.row.paced_by not in self.backfill_ids]
        return [run for run in runs if run.row.paced_by == lane.backfill_id]


class OpenBackfills:
    """Knows which DAGs have an open backfill, so that the others cost no statement."""

    def __init__(self, active_runs: ActiveRuns) -> None:
        self._active_runs = active_runs
        self._dags: set[str] = set()
        self._is_pacing: dict[int, bool] = {}  # by id, for those that have no limit of their own

    def recover(self, db: sa.Connection) -> list[str]:
        """Find the DAGs with open backfills, as a new leader must."""
        self._dags = backfills.dags_with_open(db)
        return sorted(self._dags)

    def note(self, dag_ids: Iterable[str]) -> None:
        self._dags.update(dag_ids)

    def advance(self, db: sa.Connection, dag_id: str, now: datetime) -> Lanes:
        """Do what the DAG's backfills have left to do, and say where runs may start."""
        if dag_id not in self._dags:
            return Lanes()
        still_open, look_again = [], False
        for backfill in backfills.lock_open(db, dag_id):
            if not backfill.is_changing_runs and _is_done(db, backfill):
                backfills.complete(db, backfill.id)
                self._is_pacing.pop(backfill.id, None)
                continue
            still_open.append(backfill)
            look_again |= self._sync_pacing(db, backfill) or backfill.is_changing_runs
            is_due = backfill.owes_commands and not backfill.awaits_commands
            if is_due and not self._cancel_unstarted(db, backfill, now):
                _give_commands(db, backfill)
        if not still_open:
            self._dags.discard(dag_id)
        limited = [each for each in still_open if each.max_active_runs is not None]
        going = (Lane(b.id, b.max_active_runs, b.backwards) for b in limited if not _holds_runs(b))
        return Lanes((DAG_LANE, *going), frozenset(each.id for each in limited), look_again)

    def _cancel_unstarted(self, db: sa.Connection, backfill: Backfill, now: datetime) -> bool:
        """If it is cancelled, fail some runs that need no command. True if there were any."""
        if not (actor := backfill.cancelled_by):
            return False
        pks = backfills.list_unstarted(db, backfill.id, unstarted_runs.MOST_RUNS)
        if done := pks and unstarted_runs.cancel_some(db, self._active_runs, pks, actor, now):
            backfills.settle_owing(db, backfill.id, done)
            self._active_runs.dags_to_recheck.add(backfill.dag_id)
        return bool(done)

    def _sync_pacing(self, db: sa.Connection, backfill: Backfill) -> bool:
        """A backfill that shares its DAG's limit paces runs only to hold them. True on a change."""
        holds = _holds_runs(backfill)
        if backfill.max_active_runs is not None or self._is_pacing.get(backfill.id) is holds:
            return False
        backfills.set_pacing(db, backfill.id, holds)
        self._is_pacing[backfill.id] = holds
        return True


def _holds_runs(backfill: Backfill) -> bool:
    """None starts until all are cleared, or a later date could pass an earlier one."""
    return backfill.paused or backfill.is_changing_runs


def _is_done(db: sa.Connection, backfill: Backfill) -> bool:
    return backfill.cancelled_by is not None or not backfills.has_open_runs(db, backfill)


def _give_commands(db: sa.Connection, backfill: Backfill) -> None:
    """Store the next clears or cancels, which the following step applies."""
    owing, given = backfills.take_owing(db, backfill.id, _COMMANDS_PER_STEP), []
    if actor := backfill.cancelled_by:
        queued = (pk for pk, state in owing if state is RunState.QUEUED)
        given = [commands.add(db, pk, Cancel(once=True), actor) for pk in queued]
    else:
        clear = struct_json.decode(backfill.clear, Clear)
        heeds_pause = backfill.ignores_pause != dags.get(db, backfill.dag_id).pause_number
        for pk, _ in owing:
            backfills.take_over(db, backfill, pk)
            given.append(commands.add(db, pk, clear, backfill.created_by, by_task=heeds_pause))
    if given:
        backfills.set_last_command(db, backfill.id, given[-1])
