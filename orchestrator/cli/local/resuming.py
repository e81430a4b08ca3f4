"""For `run --resume`: puts what stands of the last local run into a new engine."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.cli.local import last_run
from orchestrator.cli.local.engine import LocalEngine
from orchestrator.cli.local.last_run import Kept, LastRun
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.run_commands.resuming import resumed
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.params import differences
from orchestrator.core.states import TaskState
from orchestrator.core.wording import listed
from orchestrator.protocol.cluster.task_data import WriteState, WriteVariable
from orchestrator.protocol.questions import SetVariable
from orchestrator.store.runs import runs
from orchestrator.store.runs.results import TaskResult

_KEPT = "kept from the last run"


def find(root: Path, spec: DagSpec, date: datetime | None, conf: Any, *, no_date: bool) -> LastRun:
    """Return the run to resume. The options of its first command may be given again, not others."""
    if (last := last_run.read(root, spec)) is None:
        raise NotFound(f"{spec.dag_id!r} has no local run from {root / spec.file} to resume.")
    info = last.info
    if (date or no_date) and date != info.logical_date:
        had = f"the date {info.logical_date.isoformat()}" if info.logical_date else "no date"
    elif conf is not None and conf != json.loads(info.conf):
        had = "another conf"
    else:
        return last
    raise BadInput(f"The last local run had {had}. Leave out that option, or --resume.")


def resume(engine: LocalEngine, spec: DagSpec, last: LastRun) -> tuple[runs.Run, Kept]:
    now, then = last_run.definitions_of(spec), last.definitions
    edited = {task_id for task_id in now.keys() & then.keys() if now[task_id] != then[task_id]}
    remapped = {each for each in edited if now[each].mapped_over != then[each].mapped_over}
    earlier = {_instance(result): result for result in last.tasks}
    tasks = [
        replace(earlier[each], reason=_KEPT)
        if each.state is TaskState.SUCCESS
        else TaskResult(each.task_id, each.map_index, each.state, max_tries=each.max_tries)
        for each in resumed(Graph(spec), last.info, earlier, remapped)
    ]
    kept = list(dict.fromkeys(task.task_id for task in tasks if task.state is TaskState.SUCCESS))
    again = {task.task_id for task in tasks if task.state is not TaskState.SUCCESS}
    names = [f"part of {task_id}" if task_id in again else task_id for task_id in kept]
    console.say(f"Resuming {last.title}. It keeps {listed(names) or 'no task'}.")
    if stale := [task_id for task_id in kept if task_id in edited]:
        console.say(
            f"The code of {listed(stale)} has changed since, and what is kept is from before. "
            "Leave out --resume to run it all."
        )
    if kept and (unlike := differences(last.params, last_run.params_of(spec, last.info))):
        console.say(console.one_line(f"What is kept had other params: {'; '.join(unlike)}."))
    run = engine.add_run(last.info, tasks, last.asset_events)
    standing = {_instance(task).name for task in tasks if task.state is TaskState.SUCCESS}
    changes = [each for each in last.changes if each.by in standing]
    for change in (each.change for each in changes):
        engine.answer_one(
            WriteVariable(None, change)
            if isinstance(change, SetVariable)
            else WriteState(None, change, [])
        )
    return run, Kept({name: then[name] for name in kept}, last.params if kept else {}, changes)


def _instance(result: TaskResult) -> Instance:
    skips = tuple(json.loads(result.skips or "[]"))
    return Instance(
        result.task_id, result.map_index, result.state, length=result.length, skips=skips
    )
