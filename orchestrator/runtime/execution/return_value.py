"""From what `execute` returned to the XComs that the outcome carries."""

from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple

from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.context.task_instance import TaskInstance, check_key
from orchestrator.authoring.exceptions import (
    AirflowException,
    UnmappableXComLengthPushed,
    UnmappableXComTypePushed,
    XComForMappingNotPushed,
)
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core import limits
from orchestrator.core.records import RETURN_KEY

# Asked first: a type's first check against an abstract class copies sixty pages in a fork.
_SCALARS = (NoneType, str, bytes, int, float)


class Result(NamedTuple):
    """A task's return value as encoded XComs, and the number of items if it is mapped over."""

    xcoms: dict[str, str]
    length: int | None


def result_of(ti: TaskInstance, returned: Any) -> Result:
    """Encode a task's return value, and check it if another task is mapped over it."""
    task = ti.task
    is_returned = task.do_xcom_push and returned is not None
    value = returned if is_returned else ti.pushed_return
    is_mappable = not isinstance(value, _SCALARS) and isinstance(value, Sequence | Mapping)
    if consumer := _mapped_over_by(task):
        _check_mappable(value, is_mappable, consumer)
    if value is None:
        return Result({}, None)
    named = _outputs(value) if task.multiple_outputs else {}
    # It is stored already if the task has pushed it, and a backend must not store it twice.
    is_stored = not is_returned and xcom_backends.is_custom()
    items = named if is_stored else {**named, RETURN_KEY: value}
    xcoms = {key: text for key in items if (text := xcom_backends.encode(items[key], key, ti))}
    return Result(xcoms, len(value) if is_mappable else 1)


def _outputs(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise AirflowException(
            f"With multiple_outputs a task must return a dict, not {type(value).__name__}."
        )
    return {check_key(key): item for key, item in value.items()}


def _mapped_over_by(task: BaseOperator) -> str | None:
    """The id of a task or group that is mapped over this task's result, if any is.

    The results of a mapped task always make a list, so only other tasks are checked.
    """
    consumer = None if task._mapped_by() else next(task.iter_mapped_dependants(), None)
    return consumer.node_id if consumer else None


def _check_mappable(value: Any, is_mappable: bool, consumer: str) -> None:
    why = f"{consumer!r} is mapped over this task's result"
    if value is None:
        raise XComForMappingNotPushed(f"{why}, but there is none. Return a list or a dict.")
    if not is_mappable:
        kind = type(value).__name__
        raise UnmappableXComTypePushed(f"{why}, which must be a list or a dict, not {kind}.")
    if len(value) > limits.MAP_LENGTH:
        raise UnmappableXComLengthPushed(
            f"{why}, which has {len(value):,} items. The limit is {limits.MAP_LENGTH:,}."
        )
