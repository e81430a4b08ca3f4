"""Tells a real change in what a file builds from what differs at every load, such as `now()`."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.spec.dag import ArgumentHashes, DagSpec, Pinned, TaskSpec

Specs = Mapping[str, DagSpec]  # those of one file, by DAG id


def by_id(specs: Iterable[DagSpec]) -> dict[str, DagSpec]:
    return {spec.dag_id: spec for spec in specs}


def shape_of(tasks: Iterable[tuple[str, Iterable[str]]]) -> int:
    """Hash the ids of tasks, each with those of its parents."""
    lines = sorted(" ".join([task_id, *sorted(upstream)]) for task_id, upstream in tasks)
    return zlib.crc32("\n".join(lines).encode(errors="replace"))


def pins_of(spec: DagSpec) -> dict[str, Pinned]:
    """Return what the attempts of each task must find when they load the file again."""
    if not spec.can_change_any_time:
        return {}
    shape = None if spec.ids_vary else _shape(spec)
    numbered = {
        task.task_id: task.argument_hashes
        for task in spec.tasks
        if task.argument_hashes != ArgumentHashes()
    }
    return {
        t.task_id: Pinned(shape, t.argument_hashes, numbered if t.task_id in numbered else {})
        for t in spec.tasks
    }


def same_ids(first: Specs, second: Specs) -> bool:
    """Whether two loads gave the same DAGs, with the same tasks and edges."""
    return first.keys() == second.keys() and all(
        _shape(first[dag_id]) == _shape(second[dag_id]) for dag_id in first
    )


def without_volatile_changes(known: Specs, first: Specs, second: Specs) -> list[DagSpec]:
    """Return the second of two loads in a row, but as `known` wherever the two differ."""
    stable = [dag_id for dag_id in second if dag_id in first]
    specs = [_stable_dag(known.get(d), first[d], second[d]) for d in stable]
    one_off = [spec for dag_id, spec in second.items() if dag_id not in first]
    earlier = [spec for dag_id, spec in known.items() if dag_id not in stable]
    return specs + (earlier if one_off and len(earlier) == len(one_off) else one_off)


def _stable_dag(known: DagSpec | None, first: DagSpec, second: DagSpec) -> DagSpec:
    first, second = _with_stable_hashes(first, second), _with_stable_hashes(second, first)
    if _shape(first) != _shape(second):
        stable = _ids(first) & _ids(second)
        if known and stable <= _ids(known) and len(known.tasks) == len(second.tasks):
            return known
        return replace(second, ids_vary=True)
    if known is None:
        return second
    # With `start_date=now()`, a new task would begin after the run that found it, and be skipped.
    start, end = known.schedule.start_date, known.schedule.end_date
    new = (replace(task, start_date=start, end_date=end) for task in second.tasks)
    known = replace(known, tasks=(*new, *known.tasks))
    merged: DagSpec = _stable_value(*map(_with_tasks_by_id, (known, first, second)))
    tasks: Any = merged.tasks
    return replace(merged, tasks=tuple(tasks.values()))


def _stable_value(known: Any, first: Any, second: Any) -> Any:
    """Return `second` where it equals `first`, and else `known`, field by field."""
    if first == second:
        return second
    if isinstance(second, Struct) and type(known) is type(first) is type(second):
        fields = second.__struct_fields__
        return replace(
            second,
            **{f: _stable_value(*(getattr(s, f) for s in (known, first, second))) for f in fields},
        )
    if all(isinstance(each, dict) for each in (known, first, second)):
        return {
            key: _stable_value(known.get(key, it), first.get(key), it) for key, it in second.items()
        }
    return known


def _with_tasks_by_id(spec: DagSpec) -> DagSpec:
    return replace(spec, tasks={task.task_id: task for task in spec.tasks})


def _shape(spec: DagSpec) -> int:
    return shape_of((task.task_id, task.upstream) for task in spec.tasks)


def _ids(spec: DagSpec) -> set[str]:
    return {task.task_id for task in spec.tasks}


def _with_stable_hashes(spec: DagSpec, other: DagSpec) -> DagSpec:
    """Keep only the hashes that the other load found as well."""
    theirs = {task.task_id: task.argument_hashes for task in other.tasks}

    def stable(task: TaskSpec) -> TaskSpec:
        ours, again = task.argument_hashes, theirs.get(task.task_id, ArgumentHashes())
        names = tuple(each for each in ours.names if each in again.names)
        words = tuple(each for each in ours.words if each in again.words)
        return replace(task, argument_hashes=ArgumentHashes(names, words))

    return replace(spec, tasks=tuple(map(stable, spec.tasks)))
