"""The last local run of each DAG, kept in the home folder for `run --resume` and `tasks test`."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.cli.local.engine import LocalEngine
from orchestrator.cli.output import console
from orchestrator.config import home_folder
from orchestrator.core.errors import BadInput
from orchestrator.core.records import AssetEvent, RunInfo
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.mapping import Length
from orchestrator.core.spec.params import defaults_of
from orchestrator.core.states import TaskState
from orchestrator.protocol.questions import PullXComs, SetState, SetVariable
from orchestrator.protocol.replay import FoundXCom
from orchestrator.store.runs import assets, instances, results, runs
from orchestrator.store.runs.results import TaskResult

_KEPT_DAGS = 20


class Definition(Struct, frozen=True, omit_defaults=True):
    """What shows that a task is no longer the one that ran."""

    fingerprint: int | None = None
    upstream: tuple[str, ...] = ()
    mapped_over: Length | None = None


class Change(Struct, frozen=True):
    """A Variable or an asset's state that a task instance has set."""

    by: str
    change: SetVariable | SetState


class Kept(NamedTuple):
    """What a resumed run takes over with the tasks that it keeps, and so has to pass on."""

    definitions: dict[str, Definition]
    params: dict[str, Any]
    changes: list[Change]


NOTHING_KEPT = Kept({}, {}, [])


class LastRun(Struct, frozen=True):
    """All that a later command needs of a run. It is stored, so give new fields defaults."""

    info: RunInfo
    tasks: list[TaskResult]
    definitions: dict[str, Definition]
    params: dict[str, Any]
    changes: list[Change]
    asset_events: list[AssetEvent]

    @property
    def title(self) -> str:
        return f"the last local run, {self.info.run_id}"

    def xcoms(self, wanted: PullXComs, run_id: str) -> list[FoundXCom]:
        """Find its XComs in the order of `PullXComs`, as if they were those of another run."""
        task_ids, indexes = wanted.task_ids, wanted.map_indexes
        found = [
            (task, value)
            for task in sorted(self.tasks, key=lambda task: (task.task_id, task.map_index))
            if task_ids is None or task.task_id in task_ids
            if indexes is None or task.map_index in indexes
            for value in task.values
            if wanted.key in (None, value.key)
        ]
        if task_ids is None:
            found.sort(key=lambda pair: pair[1].pushed_at, reverse=True)
        return [
            FoundXCom(
                *(run_id, task.task_id, task.map_index, value.key, value.value),
                has_succeeded=task.state is TaskState.SUCCESS,
                secrets=tuple(json.loads(value.secrets or "[]")),
            )
            for task, value in found
        ]


def definitions_of(spec: DagSpec) -> dict[str, Definition]:
    return {
        task.task_id: Definition(
            task.fingerprint,
            tuple(sorted(task.upstream)),
            spec.expansions.get(task.mapped_by or ""),
        )
        for task in spec.tasks
    }


def params_of(spec: DagSpec, run: RunInfo) -> dict[str, Any]:
    return {**defaults_of(spec.params), **json.loads(run.conf)}


def _file_for(root: Path, spec: DagSpec) -> Path:
    """Two projects may use one id, and one project may be given by more than one root."""
    identity = bytes((root / spec.file).resolve()) + b"\0" + spec.dag_id.encode()
    return home_folder.path() / "last-runs" / f"{hashlib.sha256(identity).hexdigest()[:20]}.json"


def read(root: Path, spec: DagSpec) -> LastRun | None:
    """Return the DAG's last run, if it has had one."""
    try:
        return msgspec.json.decode((file := _file_for(root, spec)).read_bytes(), type=LastRun)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(
            f"The last local run of {spec.dag_id!r} cannot be read from {file}: {error}. "
            "Delete that, or run the DAG again."
        ) from None


def save(engine: LocalEngine, root: Path, spec: DagSpec, run_pk: int, kept: Kept) -> None:
    """Keep a run in the place of the one before. Only its owner can read it, as it has XComs."""
    with engine.database.connect() as db:
        info, tasks = runs.by_pk(db, run_pk).info, results.of_run(db, run_pk)
        events = assets.of_run(db, run_pk)
        names = {each.id: each.name for each in instances.load(db, run_pk)}
    # A task may have passed on the path of a file in the copy, which has been written back.
    own = engine.own_paths_in
    tasks = [
        replace(task, values=tuple(replace(v, value=own(v.value)) for v in task.values))
        for task in tasks
    ]
    changes = kept.changes + [
        Change(names[by], replace(change, value=change.value and own(change.value)))
        for by, change in engine.settings.changes
        if by in names
    ]
    definitions, params = (
        definitions_of(spec) | kept.definitions,
        params_of(spec, info) | kept.params,
    )
    data = msgspec.json.encode(LastRun(info, tasks, definitions, params, changes, events))
    file = _file_for(root, spec)
    try:
        _write(file, data)
    except OSError as error:
        with suppress(OSError):  # or an older run would pass for the last
            file.unlink()
        console.say(f"This run cannot be kept for --resume in {file.parent}: {error.strerror}.")


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=file.parent)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)
    with suppress(FileNotFoundError):  # another command prunes too
        for old in sorted(file.parent.glob("*.json"), key=os.path.getmtime)[:-_KEPT_DAGS]:
            old.unlink()
