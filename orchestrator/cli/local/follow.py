"""Follows a run, or one task, in a local engine until it ends or is interrupted."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import click

from orchestrator.cli.local.engine import LocalEngine
from orchestrator.cli.local.terminal import Terminal
from orchestrator.cli.output import console, progress
from orchestrator.core.reporting.json_views import RunView
from orchestrator.core.run_commands.commands import Cancel
from orchestrator.core.runs.approvals import Approval
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.states import OPEN_RUN_STATES, Ending, TaskState
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.runs import reports
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import commands, instances, logs, runs
from workers.execution.attempt import AttemptResult

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LOOK_SECONDS = 0.02
_DRAW_SECONDS = 0.1
_MOST_TAILS = 20


class Interruptions:
    """Counts signals. Raising from a handler could tear a transaction in two."""

    def __init__(self, terminal: Terminal) -> None:
        self.count, self._terminal = 0, terminal
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._note)

    def _note(self, number: int, _: object) -> None:
        if not (number == signal.SIGINT and self._terminal.pass_on_interrupt()):
            self.count += 1


def follow_run(
    engine: LocalEngine,
    run: runs.Run,
    terminal: Terminal,
    interruptions: Interruptions,
    quiet: bool,
) -> None:
    """Show a run's progress until it, the runs that it triggered and their callbacks have ended."""
    handled, draw_at = 0, 0.0
    with engine.database.connect() as db:
        display = progress.for_this_terminal(
            reports.run_report(db, run, return_values=False)["tasks"]
        )

    def show_log(*, done: bool) -> None:
        lines = list(engine.logs.new_lines(keep=True))
        if not quiet:
            display.show_log([*lines, *(engine.logs.last_lines() if done else ())])

    def pause() -> None:
        show_log(done=False)
        display.set_live(False)

    def draw(*, done: bool) -> list[Approval]:
        with engine.database.connect() as db:
            tasks = reports.run_report(db, run, return_values=False)["tasks"]
        show_log(done=done)
        waiting = engine.open_approvals()
        # A table that is redrawn would wipe out what is being typed.
        display.set_live(not waiting)
        display.show_tasks(tasks)
        return waiting

    with closing(display):
        terminal.before_lending = pause
        while True:
            with engine.database.connect() as db:
                done = not (runs.count_open(db) or instances.runs_with_claims(db))
                done = done and bool(handled or not jobs.count(db))
            if interruptions.count > handled:
                handled += 1
                _cancel_all(engine)  # the second time, it stops the teardowns
                if handled == 1:
                    console.say("Stopping the tasks. Teardowns still run. Ctrl-C again kills all.")
                else:
                    engine.worker.context.sandbox.close()
            if (done or time.monotonic() >= draw_at) and terminal.turn.acquire(blocking=False):
                began = time.monotonic()
                try:
                    waiting = draw(done=done)
                    if not handled:
                        engine.answer(waiting)
                finally:
                    terminal.turn.release()
                if done:
                    return
                # A wide run must not spend its time on being looked at.
                draw_at = time.monotonic() + max(_DRAW_SECONDS, 20 * (time.monotonic() - began))
            time.sleep(_LOOK_SECONDS)


def _cancel_all(engine: LocalEngine) -> None:
    with engine.database.transaction(notify=True) as db:
        for run in runs.find(db, FindRuns(states=OPEN_RUN_STATES)):
            commands.add(db, run.pk, Cancel(), "Ctrl-C")


def report_run(engine: LocalEngine, pk: int, as_json: bool) -> RunView:
    """Print the result of a run, with the end of each failed task's log, and return it."""
    with engine.database.connect() as db:
        report = reports.run_report(db, runs.by_pk(db, pk), return_values=as_json)
        others = [run.info for run in runs.find(db, FindRuns()) if run.pk != pk]
        failed = [r for r in instances.of_run(db, pk) if r.state is TaskState.FAILED and r.tries]
        tails = [(row, logs.tail(db, row.id, row.tries)) for row in failed[:_MOST_TAILS]]
    console.say("")
    console.print_run(report, err=as_json)
    for other in others:
        click.echo(f"It triggered {other.dag_id} {other.run_id}: {other.state}", err=as_json)
    for row, log in tails:
        if log:
            shown = engine.logs.shown(log)
            console.print_tail(instance_name(row.task_id, row.map_index), shown, err=as_json)
    if failed and engine.logs.folder.exists():
        click.echo(f"\nWhole logs are in {engine.logs.folder}", err=as_json)
    if as_json:
        console.print_json(report)
    return report


def follow_task(
    engine: LocalEngine,
    attempt: Callable[[], AttemptResult],
    terminal: Terminal,
    interruptions: Interruptions,
) -> None:
    """Run one task by itself, print its log as it comes, and answer what it asks a person."""

    def show_log() -> None:
        for _, line in engine.logs.new_lines(keep=False):
            click.echo(line, err=terminal.err)

    terminal.before_lending = show_log
    while True:
        result = _follow_attempt(engine, attempt, terminal, interruptions, show_log)
        while (waiting := engine.open_approvals()) and not interruptions.count:
            engine.answer(waiting, _DRAW_SECONDS)
        if result.ending is not Ending.AWAITING_INPUT or interruptions.count:
            break
    for _, line in engine.logs.last_lines():
        click.echo(line, err=terminal.err)


def _follow_attempt(
    engine: LocalEngine,
    attempt: Callable[[], AttemptResult],
    terminal: Terminal,
    interruptions: Interruptions,
    show_log: Callable[[], None],
) -> AttemptResult:
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(attempt)
        try:
            while True:
                done = bool(wait([running], _DRAW_SECONDS).done)
                if terminal.turn.acquire(blocking=done):
                    try:
                        show_log()
                    finally:
                        terminal.turn.release()
                if done:
                    break
                if interruptions.count:
                    engine.worker.abort("interrupted")
        except BaseException:
            engine.worker.abort("interrupted")
            raise
    return running.result()
