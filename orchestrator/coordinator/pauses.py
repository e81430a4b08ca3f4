"""Holds the runs of a DAG that is paused, and lets them go on."""

from datetime import datetime

import sqlalchemy as sa

from orchestrator.coordinator.active_runs import ActiveRuns
from orchestrator.core.run_commands.commands import Cancel, Clear
from orchestrator.core.run_commands.run_change import RunChange
from orchestrator.store.runs import commands, pauses, runs


def sync_with_pause(db: sa.Connection, active_runs: ActiveRuns, dag_id: str, now: datetime) -> None:
    """Read again each running run that a pause of the DAG has just come to hold or let go."""
    if not active_runs.running[dag_id]:
        return
    held = pauses.held_running(db, dag_id)
    for run in list(active_runs.running[dag_id].values()):
        if run.row.pause_exemptions != held.get(run.pk):
            active_runs.reload(db, run, now)


def exempt(
    db: sa.Connection, command: commands.Command, before: runs.Run, change: RunChange
) -> None:
    """Let what a person has just set going run, though its DAG is paused, and nothing else.

    A mark in an open run is often part of the emergency, and so starts nothing.
    """
    pause = command.ignores_pause
    if pause is not None and before.pk != command.run_pk:  # a marker led to it, in another DAG
        pause = pauses.read_current_number(db, before.pk)
    if isinstance(command.body, Cancel):
        pauses.let_run_ignore(db, before.pk, pauses.EVERY_PAUSE)
    elif before.info.ended_at or (
        isinstance(command.body, Clear) and before.pause_exemptions is None
    ):
        pauses.let_run_ignore(db, before.pk, pause)
    elif isinstance(command.body, Clear) and before.pause_exemptions is not None:
        pauses.let_run_ignore(
            db, before.pk, pause, before.pause_exemptions | change.restarted_tasks()
        )
    elif before.cancelled_by and not change.cancelled_by:  # a mark has undone the cancel
        pauses.let_run_ignore(db, before.pk, pause)
