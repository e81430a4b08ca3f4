"""Runs one task by itself in a local engine, for `tasks test` and `tasks replay`."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from orchestrator.cli.local import follow, last_run
from orchestrator.cli.local.engine import LocalEngine
from orchestrator.cli.local.given_xcoms import GivenXComs
from orchestrator.cli.local.inputs import LastLocalRun, TaskInputs
from orchestrator.cli.local.terminal import Terminal
from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.reporting.json_views import TaskView
from orchestrator.core.spec.dag import DagSpec, TaskSpec
from orchestrator.core.states import TaskState
from orchestrator.protocol.jobs import Mode
from orchestrator.services.runs import reports
from orchestrator.store.runs import runs


class Ended(NamedTuple):
    """What became of the task."""

    name: str
    result: TaskView
    was_interrupted: bool


def task_of(spec: DagSpec, task_id: str) -> TaskSpec:
    tasks = {task.task_id: task for task in spec.tasks}
    if task_id not in tasks:
        raise NotFound(
            f"DAG {spec.dag_id!r} has no task {task_id!r}.{did_you_mean(task_id, tasks)}"
        )
    return tasks[task_id]


def test(
    engine: LocalEngine,
    spec: DagSpec,
    run: runs.Run,
    task_id: str,
    map_index: int,
    xcoms: Iterable[str],
    terminal: Terminal,
) -> Ended:
    """Run a task on the values of the DAG's last local run."""
    kept = last_run.read(engine.selection.root, spec)
    last = LastLocalRun(kept, spec, run.info, task_id, map_index)
    inputs = TaskInputs(run.info, task_id, last, GivenXComs(spec, xcoms))
    engine.detour = inputs.answer
    ended = run_task(engine, run, task_id, map_index, Mode.TEST, terminal)
    inputs.say_unread()
    return ended


def run_task(
    engine: LocalEngine, run: runs.Run, task_id: str, map_index: int, mode: Mode, terminal: Terminal
) -> Ended:
    interruptions = follow.Interruptions(terminal)
    attempt = partial(engine.run_alone, run, task_id, map_index, mode)
    follow.follow_task(engine, attempt, terminal, interruptions)
    with engine.database.connect() as db:
        ((name, result),) = reports.run_report(db, run)["tasks"].items()
    if result["state"] == TaskState.UP_FOR_RETRY:  # as it would be on the cluster
        result["state"] = TaskState.FAILED
    return Ended(name, result, bool(interruptions.count))
