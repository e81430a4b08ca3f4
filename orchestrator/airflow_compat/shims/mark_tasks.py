"""Marking tasks from a task or a callback, as `orchestrator tasks mark` does."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.exceptions import DagRunNotFound
from orchestrator.protocol.questions import CancelRun, MarkTasks

_MARKS = ("success", "failed", "skipped")
_FINISHED = (*_MARKS, "upstream_failed", "removed")
_Choice = tuple[str, int | None]  # a task's id, and a map index or None for all


def set_state(
    *,
    tasks: Collection[Any],
    run_id: str | None = None,
    execution_date: datetime | None = None,
    upstream: bool = False,
    downstream: bool = False,
    future: bool = False,
    past: bool = False,
    state: str = "success",
    commit: bool = False,
    session: Any = None,
) -> list[Any]:
    """Return the instances that are in another state, and with `commit` give them this one.

    A task may come in a pair with a map index.
    """
    if not tasks:
        return []
    if state not in _MARKS:
        raise ValueError(f"Tasks can be marked {', '.join(_MARKS)}, and not {state}.")
    pairs = [each if isinstance(each, tuple) else (each, None) for each in tasks]
    if len(dag_ids := {task.dag_id for task, _ in pairs}) > 1:
        raise ValueError(f"The tasks must be of one DAG, not of {', '.join(sorted(dag_ids))}.")
    chosen = {(task.task_id, index) for task, index in pairs}
    for is_up in (way for way, wanted in ((True, upstream), (False, downstream)) if wanted):
        chosen |= {(i, None) for task, _ in pairs for i in task.get_flat_relative_ids(is_up)}
    altered = []
    for run in _runs(_run(dag_ids.pop(), run_id, execution_date), past, future):
        present = run.get_task_instances()
        instances = [ti for ti in present if ti.state != state and _entry_for(ti, chosen)]
        if commit and not present:  # the run is queued, and marking gives it its instances
            _mark(run, chosen, state)
            instances = [ti for ti in run.get_task_instances() if _entry_for(ti, chosen)]
        elif commit:
            _mark(run, set(filter(None, (_entry_for(ti, chosen) for ti in instances))), state)
            for ti in instances:
                ti.state = state
        altered += instances
    return altered


def set_dag_run_state_to_success(*, dag: Any, **options: Any) -> list[Any]:
    return set_state(tasks=[task for task in dag.tasks if not task.is_teardown], **options)


def set_dag_run_state_to_failed(
    *,
    dag: Any,
    run_id: str | None = None,
    execution_date: datetime | None = None,
    commit: bool = False,
    session: Any = None,
) -> list[Any]:
    """Cancel a run, and return the instances that this stops. Its teardowns still run."""
    run = _run(dag.dag_id, run_id, execution_date)
    teardowns = {task.task_id for task in dag.tasks if task.is_teardown}
    open_ones = [ti for ti in run.get_task_instances() if ti.state not in _FINISHED]
    if commit:
        current.supervisor().ask(CancelRun(run.dag_id, run.run_id))
    return [ti for ti in open_ones if ti.task_id not in teardowns]


def _run(dag_id: str, run_id: str | None, date: datetime | None) -> DagRun:
    if bool(run_id) == bool(date):
        raise ValueError("Give either run_id or execution_date.")
    found = DagRun.find(dag_id, run_id) if run_id else DagRun.find(dag_id, execution_date=date)
    if not found:
        raise DagRunNotFound(f"DAG {dag_id!r} has no run {run_id or date}.")
    return found[0]


def _runs(run: DagRun, past: bool, future: bool) -> Iterator[DagRun]:
    yield run
    if (date := run.logical_date) and (past or future):
        for other in DagRun.find(run.dag_id):
            its = other.logical_date
            if its and ((past and its < date) or (future and its > date)):
                yield other


def _entry_for(ti: Any, chosen: set[_Choice]) -> _Choice | None:
    return next(filter(chosen.__contains__, [(ti.task_id, None), (ti.task_id, ti.map_index)]), None)


def _mark(run: DagRun, chosen: set[_Choice], state: str) -> None:
    """One command takes all whole tasks, so that none starts because another has been marked."""
    mark_as: Any = _MARKS[_MARKS.index(state)]  # as plain text, not an enum's member
    by_index = defaultdict(set)
    for task_id, index in chosen:
        by_index[index].add(task_id)
    for index, task_ids in by_index.items():
        mark = MarkTasks(run.dag_id, run.run_id, tuple(sorted(task_ids)), index, mark_as)
        current.supervisor().ask(mark)
