"""Loads, expands and changes the runs that are set aside, beside the coordinator's steps.

Such a run starts no task, so only the attempts that are under way change its rows. A thread reads
it and writes all the other rows. A step then writes those few, and the run's own, and commits.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.coordinator.active_run import ActiveRun
from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.coordinator.command_queue import WaitingCommand
from orchestrator.coordinator.error_isolation import isolate_errors
from orchestrator.coordinator.run_commands import Decided, RunIsLarge, decide, store_instances
from orchestrator.coordinator.side_work import Side, SideWork
from orchestrator.core.states import RunState
from orchestrator.protocol.transport import Outbox
from orchestrator.services.runs.command_plans import Planned
from orchestrator.store.db.columns import in_batches
from orchestrator.store.db.database import Database
from orchestrator.store.runs import commands, instances, overrides, runs

CONNECTIONS = 3  # one for each run that is worked on at once


class Prepared(NamedTuple):
    """A command that a thread has worked out, and of which it has written the most."""

    command: WaitingCommand
    decided: Decided | None  # None if it is gone


class _Job(NamedTuple):
    work: SideWork[Any]
    run_pks: frozenset[int]
    command: WaitingCommand | None  # None for a load


class LargeRuns:
    """Starts the work that runs were set aside for, and takes in what has been prepared."""

    def __init__(self, active_runs: ActiveRuns, database: Database, most: int) -> None:
        self._active_runs, self._database, self._most = active_runs, database, most
        self._jobs: list[_Job] = []
        self._ending: _Job | None = None  # whose transaction this step is in

    def transaction(self, database: Database) -> AbstractContextManager[sa.Connection]:
        """The transaction for the next step: that of a prepared job, if there is one."""
        self._ending = next((job for job in self._jobs if job.work.is_prepared), None)
        return self._ending.work.transaction(database) if self._ending else database.transaction()

    def abandon(self) -> None:
        for job in self._jobs:
            job.work.abandon()

    def start_jobs(self, now: datetime) -> None:
        """Call it first in a step, as threads see only what earlier steps have committed."""
        active_runs = self._active_runs
        if not active_runs.aside:
            return
        busy = {pk for job in self._jobs for pk in job.run_pks}
        for command in active_runs.commands.firsts():
            if command.needs and busy.isdisjoint(command.needs):
                pks = frozenset(command.needs)
                self._start(partial(self._prepare_command, command.id, pks, now), pks, command)
                busy |= pks
        for pk in sorted(active_runs.aside.keys() - busy - active_runs.commands.run_pks()):
            run = active_runs.runs.get(pk)
            if run and run.info.state is RunState.RUNNING:
                self._start(partial(self._prepare_load, pk, now), frozenset({pk}), None)
            else:
                del active_runs.aside[pk]
                active_runs.touched.update({run: None} if run else {})

    def _start(
        self, prepare: Callable[[Side], Any], pks: frozenset[int], command: WaitingCommand | None
    ) -> None:
        if len(self._jobs) < CONNECTIONS:
            for pk in pks:
                self._active_runs.aside[pk].clear()
            self._jobs.append(_Job(SideWork(self._database, prepare), pks, command))

    def end_job(self, db: sa.Connection, now: datetime, outbox: Outbox) -> Prepared | None:
        """Take in the job whose transaction this is. A command is left for the caller to end."""
        if (job := self._ending) is None:
            return None
        self._ending = None
        self._jobs.remove(job)
        if job.command is None:
            with isolate_errors(run_pk=min(job.run_pks)):
                self._active_runs.take_back(db, job.work.result())
            return None
        with isolate_errors(command_id=job.command.id):
            try:
                decided, wakeups = job.work.result()
            except RunIsLarge as further:  # a marker has led to it
                self._active_runs.set_aside_for(db, job.command, further.run_pks, now)
                return None
        outbox.wakeups |= wakeups
        return Prepared(job.command, decided)

    def _prepare_load(self, pk: int, now: datetime, side: Side) -> ActiveRun:
        with side.database.connect() as db:
            row, stored = runs.by_pk(db, pk), instances.load(db, pk)
            graph = self._active_runs.graphs.get(db, row.dag_version_id)
        run = ActiveRun(row, graph, stored)
        changed = run.take_changed()
        run.leave_unplaced()
        for db, part in side.writing(in_batches(changed, self._most)):
            run.store(db, part, now)
        return run

    def _prepare_command(
        self, command_id: int, pks: frozenset[int], now: datetime, side: Side
    ) -> tuple[Decided | None, set[str]]:
        def require_aside(pk: int) -> None:
            if pk not in pks:
                raise RunIsLarge({pk})

        outbox, listeners = Outbox(), self._active_runs.listeners
        with side.database.connect() as db:
            if (command := commands.pending(db, command_id)) is None:
                return None, set()
            decided = decide(db, self._active_runs.graphs, command, now, require_aside)
        parts = [
            Planned(run._replace(dag_version_id=decided.version_of(run)), part)
            for run, change in decided.changes
            for part in change.split_off_idle(self._most)
        ]
        for db, (run, part) in side.writing(parts):
            store_instances(db, run.pk, part, now, outbox)
            of_run = ActiveRun(run, part.graph, [], is_aside=True)
            listeners.command_applied(db, outbox, of_run, part)
        anew = (run for run, c in decided.changes if c.is_revised and c.graph.spec.has_overrides)
        for db, run in side.writing(anew):
            overrides.forget_ahead(db, run.pk)
        return decided, outbox.wakeups
