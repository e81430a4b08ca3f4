"""The steps of a replay: get the code, load it, and run the task on the cluster's inputs."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace as with_fields
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.cli.local import alone, loading
from orchestrator.cli.local.engine import LocalEngine
from orchestrator.cli.local.given_xcoms import GivenXComs
from orchestrator.cli.local.inputs import TaskInputs
from orchestrator.cli.local.terminal import Terminal
from orchestrator.cli.output import console
from orchestrator.cli.replay import code_folder
from orchestrator.cli.replay.other_runs import OtherRuns
from orchestrator.cli.replay.remote_try import RemoteTry
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput
from orchestrator.core.records import UNMAPPED, RunInfo
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.dag import DagSpec, Reads
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.params import check_conf, defaults_of, differences
from orchestrator.core.spec.reloads import pins_of
from orchestrator.core.states import TaskState
from orchestrator.core.validation import conf_text
from orchestrator.core.wording import listed, shortened
from orchestrator.protocol.jobs import Mode
from orchestrator.protocol.replay import Replay
from orchestrator.store.runs.results import TaskResult

_LONGEST_SHAPE = 300


def replay_try(
    remote: RemoteTry,
    path: Path | None,
    how: loading.LoadOptions,
    conf: Mapping[str, Any],
    xcoms: Iterable[str],
    terminal: Terminal,
) -> alone.Ended:
    """Run the try again, on the code at `path` or else on its own."""
    replay = remote.replay
    run = _with_conf(replay, conf)
    _introduce(replay, path)
    code = _edited_code(replay, path, how, terminal) if path else _own_code(remote, how, terminal)
    with code as (engine, report):
        reason = ""
        try:
            spec = loading.choose_dag(report, run.dag_id, path or Path(replay.file))
            _check_task(replay, spec, is_edited=path is not None)
            _check_params(replay, spec, run, conf)
            ended = _run(engine, remote, run, GivenXComs(spec, xcoms), terminal)
            reason = ended.result.get("reason", "")
            return ended
        finally:
            engine.settings.say_all_missing(reason)


def _with_conf(replay: Replay, given: Mapping[str, Any]) -> RunInfo:
    """Return the run with the entries of `--conf`, which must replace each that held a secret."""
    conf = json.loads(replay.run.conf)
    # A key that held the secret cannot be named, so any other entry stands for it.
    lacking = {
        key: conf[key]
        for key in replay.secret_conf
        if (MASK in json.dumps(given[key]) if key in given else not (given and MASK in key))
    }
    if lacking:
        example = shlex.quote(shortened(json.dumps(lacking), _LONGEST_SHAPE))
        raise BadInput(
            f"In the run's conf, {listed([*map(repr, lacking)])} held a secret, which stays on the "
            f"cluster. Give it in the place of {MASK}: --conf {example}"
        )
    kept = {key: value for key, value in conf.items() if key not in replay.secret_conf}
    return replace(replay.run, conf=conf_text({**kept, **given})) if given else replay.run


def _introduce(replay: Replay, path: Path | None) -> None:
    task, run = replay.task, replay.run
    name, version = instance_name(task.task_id, task.map_index), f"version {replay.version}"
    code = f"the code in {path}" if path else f"{version} of {replay.team}/{replay.bundle}"
    which = f"try {task.tries} of " if replay.outcome else ""
    console.say(console.one_line(f"Replaying {which}{name} in {run.run_id}, on {code}."))
    if replay.outcome is None:
        console.say(f"It has not run on the cluster, where it is {task.state}.")
    else:
        reason = f": {console.one_line(replay.reason)}" if replay.reason else "."
        console.say(f"On the cluster it ended as {replay.outcome}{reason}")


@contextmanager
def _edited_code(
    replay: Replay, path: Path, how: loading.LoadOptions, terminal: Terminal
) -> Iterator[tuple[LocalEngine, LoadReport]]:
    how = with_fields(how, airflow=how.airflow or replay.code.dialect)
    with loading.load_bundle(path, how, terminal, replay=replay) as loaded:
        yield loaded.engine, loaded.report


@contextmanager
def _own_code(
    remote: RemoteTry, how: loading.LoadOptions, terminal: Terminal
) -> Iterator[tuple[LocalEngine, LoadReport]]:
    replay = remote.replay
    selection = code_folder.unpacked(replay, remote.download())
    console.say(f"Its code is in {selection.root}")
    with loading.started_engine(lambda: selection, how, terminal, writes_back=False) as engine:
        if problem := engine.install(upgrade=False, lock=replay.code.lock):
            raise type(problem)(f"{problem}\n--no-install goes on with the packages that are here.")
        earlier = {replay.run.dag_id: (replay.file, replay.dialect)}
        engine.register(loaded := engine.load(".", earlier, only=[replay.file]))
        yield (
            engine,
            replace(loaded.report, warnings=()),
        )  # its authors were told when they submitted


def _check_task(replay: Replay, spec: DagSpec, *, is_edited: bool) -> None:
    task_id, was_mapped = replay.task.task_id, replay.task.map_index != UNMAPPED
    if bool(alone.task_of(spec, task_id).mapped_by) != was_mapped:
        how = "is not mapped here" if was_mapped else "is mapped, and that run has no index of it"
        raise BadInput(f"{task_id!r} {how}.")
    pins = pins_of(
        replace(spec, reads=Reads.OUTSIDE)
    )  # here its Variables may be the environment's
    if replay.pinned and not is_edited and pins[task_id] != replay.pinned:
        console.say(
            f"Warning: {spec.file} builds another graph here than on the cluster, from what it "
            f"reads as it loads. So {task_id} may do other work."
        )


def _check_params(replay: Replay, spec: DagSpec, run: RunInfo, given: Mapping[str, Any]) -> None:
    conf = json.loads(run.conf)
    if given:
        check_conf(spec.params, conf)
    if unlike := differences(replay.params | conf, defaults_of(spec.params) | conf):
        said = f"The defaults of params differ from the run's: {'; '.join(unlike)}."
        console.say(console.one_line(f"{said} --conf gives it the old ones."))


def _run(
    engine: LocalEngine, remote: RemoteTry, run: RunInfo, given: GivenXComs, terminal: Terminal
) -> alone.Ended:
    task = remote.replay.task
    inputs, others = TaskInputs(run, task.task_id, remote, given), OtherRuns(remote, run)
    engine.detour = lambda request, own: inputs.answer(request, partial(others.answer, own=own))
    before = TaskResult(
        task.task_id, task.map_index, TaskState.PENDING, task.tries - 1, task.max_tries
    )
    local = engine.add_run(run, [before])
    ended = alone.run_task(engine, local, task.task_id, task.map_index, Mode.REPLAY, terminal)
    if remote.outage:
        raise remote.outage
    inputs.refuse_if_withheld(ended.result.get("reason", ""))
    inputs.say_unread()
    return ended
