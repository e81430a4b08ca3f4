"""Holding the runs of a DAG that is paused, and letting them go on."""

from datetime import datetime

import sqlalchemy as sa

from orchestrator.coordinator.board import Board
from orchestrator.core.interventions import Cancel, Clear
from orchestrator.store import commands, pauses, runs


def follow_switch(db: sa.Connection, board: Board, dag_id: str, now: datetime) -> None:
    """Read again each running run that the DAG's pause switch has just caught or let go."""
    if not board.running[dag_id]:
        return
    held = pauses.held_running(db, dag_id)
    for run in list(board.running[dag_id].values()):
        if run.row.paused != (run.pk in held):
            board.reload(db, run, now)


def exempt(db: sa.Connection, command: commands.Command, before: runs.Run) -> None:
    """Let what a person has just set going run, though its DAG is paused.

    A mark in an open run is often part of the emergency, and so starts nothing.
    """
    if isinstance(command.body, Cancel):
        pauses.let_run_ignore(db, before.pk, pauses.EVERY_PAUSE)
    elif before.pk != command.run_pk:  # a marker led to it, and its DAG numbers its own pauses
        if command.ignores_pause is not None:
            number = db.scalar(sa.select(pauses.current_number(before.pk)))
            pauses.let_run_ignore(db, before.pk, number)
    elif isinstance(command.body, Clear) or before.info.ended_at:
        pauses.let_run_ignore(db, before.pk, command.ignores_pause)
