"""Small things that DAG files take from Airflow's utility modules."""

import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from orchestrator.airflow_compat import versions
from orchestrator.authoring import current
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.timezone import default_timezone
from orchestrator.authoring.graph import scope
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.protocol.questions import Mask

T = TypeVar("T")
Callback = Callable[[current.Context], None]
Anything = Any

_FOLDERS = {
    "AIRFLOW_HOME": "AIRFLOW_HOME",
    "DAGS_FOLDER": "AIRFLOW__CORE__DAGS_FOLDER",
    "PLUGINS_FOLDER": "AIRFLOW__CORE__PLUGINS_FOLDER",
}
_OF_CONF = ("get", "getboolean", "getfloat", "getint", "getsection", "has_option")


def __getattr__(name: str) -> Any:
    """Work out the names whose values depend on the file or the environment."""
    if name in _FOLDERS:
        return os.environ.get(_FOLDERS[name], "")
    if name == "version":
        return versions.for_caller()
    if name == "TIMEZONE":
        return default_timezone()
    if name in _OF_CONF:
        return getattr(conf, name)
    raise AttributeError(name)


class DagContext:
    """Tells which `with DAG(...)` block is open."""

    @staticmethod
    def get_current_dag() -> Any:
        return scope.current_dag()


class TaskGroupContext:
    """Tells which `with TaskGroup(...)` block is open."""

    @staticmethod
    def get_current_task_group(dag: Any = None) -> Any:
        dag = dag or scope.current_dag()
        return scope.current_group(dag) if dag else None


def get_airflow_home() -> str:
    return os.environ.get("AIRFLOW_HOME", "")


def mask_secret(secret: Any, name: str | None = None) -> None:
    if secrets := tuple(_texts_in(secret)):
        current.supervisor().ask(Mask(secrets))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple | set):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    if chunk_size <= 0:
        raise ValueError("chunk_size must be positive.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*values: object) -> bool:
    return sum(map(bool, values)) == 1


def at_most_one(*values: object) -> bool:
    return sum(value is not NOTSET and bool(value) for value in values) <= 1


def is_container(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if is_container(value) else (value,)


def as_flattened_list(lists: Iterable[Iterable[T]]) -> list[T]:
    return [item for items in lists for item in items]


def merge_dicts(base: dict[Any, Any], changes: dict[Any, Any]) -> dict[Any, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_dicts(merged[key], value) if nested else value
    return merged


def prune_dict(value: Any, mode: str = "strict") -> Any:
    """Drop the None values at any depth, or in mode "truthy" all the false ones."""

    def kept(item: Any) -> bool:
        return item is not None if mode == "strict" else bool(item)

    if isinstance(value, dict):
        pruned = {key: prune_dict(item, mode) for key, item in value.items()}
        return {key: item for key, item in pruned.items() if kept(item)}
    if isinstance(value, list):
        return list(filter(kept, (prune_dict(item, mode) for item in value)))
    return value


def import_string(dotted_path: str) -> Any:
    try:
        return pkgutil.resolve_name(":".join(dotted_path.rsplit(".", 1)))
    except (AttributeError, ValueError) as error:
        raise ImportError(f"Cannot import {dotted_path!r}: {error}") from None
