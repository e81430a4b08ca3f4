"""Checking that a file which reads the outside still builds the graph that its run is pinned to.

Ids and edges are not enough where a loop numbers its tasks: `load_1` may now be for another table.
So the spec keeps hashes of the words in each such task's arguments that tell it from the loop's
other tasks, its siblings. It has moved to other work if all its own names are gone, or one has
passed between it and a sibling. Words with digits may be watermarks or times, so they count only
where no name singles the task out.
"""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from types import CodeType, FunctionType, ModuleType
from uuid import UUID

from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.graph.task_group import TaskGroup
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.spec.dag import GRAPH_CHANGED, ArgumentHashes, Pinned
from orchestrator.core.spec.reloads import shape_of
from orchestrator.runtime.bundle import Bundle

HashesByTask = dict[tuple[str, str], ArgumentHashes]  # by DAG id and task id

_MOST_HASHES = 16
_DEPTH = 6
_DIGITS = re.compile(r"_*\d+")
_WORD = re.compile(r"[\w.:+-]+")
# Within a word with digits, such as orders_20240305; long enough not to be chance or hexadecimal.
_NAME = re.compile(r"(?=[a-f]*[^\W\d_a-f])[^\W\d_]{4,}", re.IGNORECASE)
_NO_ARGUMENTS = frozenset({"task_id", "upstream_task_ids", "downstream_task_ids", "_line"})
_NOT_ITS_OWN = (BaseOperator, DAG, TaskGroup, ModuleType, type)


def argument_hashes_of(dags: Iterable[DAG], bundle: Bundle) -> HashesByTask:
    """The hashes of the tasks that one line makes, with ids that differ only in digits."""
    families = defaultdict(list)
    for task in (task for dag in dags for task in dag.tasks):
        families[task._line, _DIGITS.sub("", f"{task.dag_id} {task.task_id}")].append(task)
    hashes: HashesByTask = {}
    for family in (family for family in families.values() if len(family) > 1):
        keys = ((task.dag_id, task.task_id) for task in family)
        hashes.update(
            zip(keys, _distinguishing([_words(task, bundle) for task in family]), strict=True)
        )
    return hashes


def require_pinned(dag: DAG, task_id: str, pinned: Pinned, bundle: Bundle, file: str) -> None:
    """Raise if the DAG, as it has loaded now, is not the one that the run began with."""
    if how := _difference(dag, task_id, pinned, bundle):
        raise AirflowException(
            f"{file} {GRAPH_CHANGED}: {how}. What it reads as it loads has changed since the run "
            "began. Start a new run, or clear this one with --latest."
        )


def _difference(dag: DAG, task_id: str, pinned: Pinned, bundle: Bundle) -> str | None:
    """How the DAG differs from the pinned one, if that matters to this task."""
    if (task := dag.task_dict.get(task_id)) is None:
        return f"it has no task {task_id!r}"
    # A teardown goes ahead, or what its setup made would be left behind.
    if pinned.shape is not None and not task.is_teardown:
        for each in dag.tasks:
            each.set_xcomargs_dependencies()
        if shape_of((t.task_id, t.upstream_task_ids) for t in dag.tasks) != pinned.shape:
            return "tasks or edges were added or removed"
    if pinned.argument_hashes != ArgumentHashes() and _has_moved(task, pinned, bundle):
        return f"{task_id!r} has other arguments, and would do another task's work"
    return None


def _has_moved(task: BaseOperator, pinned: Pinned, bundle: Bundle) -> bool:
    names, numbers = _words(task, bundle)
    own, words = pinned.argument_hashes, names | numbers
    if words.issuperset(own.names or own.words):
        return False
    if own.names and words.isdisjoint(own.names):
        return True
    lost = set(own.names) - words if own.names else set(own.words)
    for task_id, theirs in pinned.siblings.items():
        if theirs != own and (sibling := task.dag.task_dict.get(task_id)):
            now = set.union(*_words(sibling, bundle))
            has_taken = (
                words & set(theirs.names) - now if theirs.names else words >= set(theirs.words)
            )
            if has_taken or (lost & now if own.names else lost <= now):
                return True
    return False


def _distinguishing(family: Sequence[tuple[set[int], set[int]]]) -> Iterator[ArgumentHashes]:
    holders = Counter(name for names, _ in family for name in names)
    shared = set.intersection(*(names | numbers for names, numbers in family))
    for names, numbers in family:
        unique = sorted(name for name in names if holders[name] == 1)
        words = [] if unique else sorted((names | numbers) - shared)
        yield ArgumentHashes(tuple(unique[:_MOST_HASHES]), tuple(words[:_MOST_HASHES]))


def _words(task: BaseOperator, bundle: Bundle) -> tuple[set[int], set[int]]:
    """Hashes of the words in a task's arguments: the names, and the words with digits."""
    arguments = [value for name, value in vars(task).items() if name not in _NO_ARGUMENTS]
    texts = list(_texts(arguments, _DEPTH, set()))
    # It may be given only its number, and look its work up by that.
    own = set(re.findall(r"[0-9]{1,6}", task.task_id))
    for position in own.intersection(texts):
        texts += _texts(_looked_up(arguments, int(position), bundle), _DEPTH, set())
    text = " ".join(each for each in texts if each != task.task_id).replace(bundle.home, " ")
    words = set(_WORD.findall(text))
    numbers = {word for word in words if _DIGITS.search(word)}
    names = (words - numbers).union(*map(_NAME.findall, numbers))
    return _hashed(names), _hashed(numbers - own)


def _hashed(words: Iterable[str]) -> set[int]:
    return {zlib.crc32(word.encode(errors="replace")) for word in words}


def _looked_up(arguments: Iterable[object], position: int, bundle: Bundle) -> list[object]:
    """The item at `position` of each list which the task's function reads from its module."""
    return [
        value[position]
        for function in arguments
        if isinstance(function, FunctionType) and bundle.holds(function.__code__.co_filename)
        for value in map(function.__globals__.get, _global_names(function.__code__))
        if isinstance(value, list | tuple) and position < len(value)
    ]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _texts(value: object, depth: int, seen: set[int]) -> Iterator[str]:
    if isinstance(value, str | bytes | int | float | date | UUID | os.PathLike):
        yield str(value)
    elif depth and id(value) not in seen and not isinstance(value, _NOT_ITS_OWN):
        seen.add(id(value))
        for part in _parts(value):
            yield from _texts(part, depth - 1, seen)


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
