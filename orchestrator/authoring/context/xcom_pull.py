"""Reading XComs: which rows a pull asks for, and the shape that each dialect gives them."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.context.xcom_backends import Pulled
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.core.records import UNMAPPED
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.questions import PullXComs, Supervisor


def pull(
    supervisor: Supervisor,
    dag_id: str,
    run_id: str,
    *,
    puller: str,
    task_ids: str | Iterable[str] | None,
    key: str | None,
    map_indexes: Any,
    include_prior_dates: bool,
    default: Any,
) -> Any:
    """Ask for XComs, and return one value or a list, as `xcom_pull` does in this dialect."""
    is_airflow_3 = current.dialect() is Dialect.AIRFLOW_3
    if is_airflow_3:
        task_ids = puller if task_ids is None else task_ids
        map_indexes = UNMAPPED if map_indexes is None else map_indexes
    ids, one_task = _listed(task_ids, str)
    indexes, one_index = _listed(None if map_indexes is NOTSET else map_indexes, int)
    if ids == () or indexes == ():
        return []
    wanted = PullXComs(dag_id, run_id, key, ids, indexes, include_prior_dates)
    rows = xcom_backends.pull(supervisor, wanted)
    if one_task and one_index:
        return _of_one_task(rows, indexes is None, is_airflow_3, default)
    if ids is None:
        return [row.read() for row in rows]
    by_place: dict[tuple[str, int | None], list[Pulled]] = {}
    for row in rows:
        by_place.setdefault((row.task_id, row.map_index if indexes else None), []).append(row)
    values = []
    for place in product(ids, indexes or [None]):
        found = by_place.get(place, [])
        if is_airflow_3:
            values += [row.read() for row in _newest(found)] or [default]
        else:
            values += [row.read() for row in found]
    return values


def _listed(value: Any, single: type) -> tuple[tuple[Any, ...] | None, bool]:
    """An argument as a tuple, or None for "any"; and whether it asked for a single value."""
    if value is None:
        return None, True
    items = (value,) if isinstance(value, single) or not isinstance(value, Iterable) else value
    items = tuple(items)
    for item in items:
        if not isinstance(item, single):
            kind = "task ids" if single is str else "map indexes"
            raise TypeError(f"xcom_pull() takes {kind}, not {item!r:.60}.")
    return items, isinstance(value, single)


def _of_one_task(rows: list[Pulled], any_index: bool, is_airflow_3: bool, default: Any) -> Any:
    """The result of a pull from one task, which is a list if that task is mapped."""
    if not rows:
        return default
    if not any_index or rows[0].map_index == UNMAPPED:
        return rows[0].read()
    mapped = [row for row in _newest(rows) if row.task_id == rows[0].task_id]
    values = [row.read() for row in sorted(mapped, key=lambda row: row.map_index)]
    return values[0] if is_airflow_3 and len(values) == 1 else values


def _newest(rows: list[Pulled]) -> list[Pulled]:
    """The rows of the latest run among these."""
    return [row for row in rows if row.run_id == rows[0].run_id]
