"""Checking that a file which reads the outside still builds the graph that its run is pinned to.

Ids and edges are not enough where tasks are numbered: `load_1` may have moved on to another table.
So each numbered task has *marks*, which are hashes of the words in its arguments that tell it from
its fellows. What they all share, such as a watermark or the time, may change freely.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from types import FunctionType, ModuleType

from orchestrator.authoring.dag import DAG
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.operator import BaseOperator
from orchestrator.authoring.task_group import TaskGroup
from orchestrator.core.refreshing import shape_of
from orchestrator.core.spec import Pinned

Marks = dict[tuple[str, str], tuple[int, ...]]  # by DAG id and task id

_MOST_MARKS = 8
_DEPTH = 6
_DIGITS = re.compile(r"_*\d+")
_WORD = re.compile(r"[^\W\d]+|\d+")
_NEVER_TWICE = re.compile(r"\d\d:\d\d:\d\d(\.\d+)?|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_NO_ARGUMENTS = frozenset({"task_id", "upstream_task_ids", "downstream_task_ids", "_line"})
_NOT_ITS_OWN = (BaseOperator, DAG, TaskGroup, ModuleType, type)


def marks_of(dags: Iterable[DAG]) -> Marks:
    """For the tasks whose ids differ from another's only in digits."""
    families = defaultdict(list)
    for dag in dags:
        for task in dag.tasks:
            families[_DIGITS.sub("", f"{dag.dag_id} {task.task_id}")].append((dag, task))
    marks: Marks = {}
    for family in (family for family in families.values() if len(family) > 1):
        words = {(dag.dag_id, task.task_id): _words(task) for dag, task in family}
        shared = set.intersection(*words.values())
        marks |= {key: tuple(sorted(own - shared)[:_MOST_MARKS]) for key, own in words.items()}
    return marks


def require_pinned(dag: DAG, task_id: str, pinned: Pinned, file: str) -> None:
    if how := _departure(dag, task_id, pinned):
        raise AirflowException(
            f"{file} no longer builds the graph that this run is pinned to: {how}. What it reads "
            f"as it loads has changed since the run began. Start a new run, or clear this one with "
            f"--latest after `orchestrator dags reload {dag.dag_id}`."
        )


def _departure(dag: DAG, task_id: str, pinned: Pinned) -> str | None:
    if (task := dag.task_dict.get(task_id)) is None:
        return f"it has no task {task_id!r}"
    # A teardown goes ahead, or what its setup made would be left behind.
    if pinned.shape is not None and not task.is_teardown:
        for each in dag.tasks:
            each.set_xcomargs_dependencies()
        if shape_of((t.task_id, t.upstream_task_ids) for t in dag.tasks) != pinned.shape:
            return "tasks or edges were added or removed"
    if pinned.marks and not _words(task).issuperset(pinned.marks):
        return f"{task_id!r} has other arguments, and may be about to do another task's work"
    return None


def _words(task: BaseOperator) -> set[int]:
    arguments = [v for name, v in vars(task).items() if name not in _NO_ARGUMENTS]
    text = _NEVER_TWICE.sub(" ", " ".join(_texts(arguments, _DEPTH, set())))
    return {zlib.crc32(word.encode(errors="replace")) for word in set(_WORD.findall(text))}


def _texts(value: object, depth: int, seen: set[int]) -> Iterator[str]:
    if isinstance(value, date):
        yield f"{value:%Y%m%d}"
    elif isinstance(value, str | bytes | int | float) or hasattr(type(value), "__fspath__"):
        yield str(value)
    elif depth and id(value) not in seen and not isinstance(value, _NOT_ITS_OWN):
        for part in _parts(value):
            yield from _texts(part, depth - 1, seen | {id(value)})


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return (*value.keys(), *value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, partial):
        return (value.func, *value.args, *value.keywords.values())
    if isinstance(value, FunctionType):
        return (value.__defaults__, value.__kwdefaults__, *_enclosed(value))
    attributes = getattr(value, "__dict__", None)
    return tuple(attributes.values()) if isinstance(attributes, Mapping) else ()


def _enclosed(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue
