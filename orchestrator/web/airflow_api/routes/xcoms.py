"""XComs."""

from typing import Any

from orchestrator.core.listing import Range, Sort
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.searches import RunFilter, XComFilter
from orchestrator.services.tasks import xcom_entries
from orchestrator.services.tasks.xcom_entries import XComKey
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import ids
from orchestrator.web.airflow_api.parameters import Integer, Parameters
from orchestrator.web.airflow_api.routes.instances import TASK
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.airflow_api.views.xcoms import value_view, xcom_view
from orchestrator.web.json_bodies import Body

routes = Routes()

_ENTRIES = TASK + "/xcomEntries"
_ENTRY = _ENTRIES + "/{key:path}"
_USUAL_ORDER = ("dag_id", "task_id", "run_id", "map_index", "key")
_SORT_KEYS = {name: name for name in (*_USUAL_ORDER, "run_after")} | {"timestamp": "pushed_at"}


@routes.get(_ENTRIES)
def list_xcoms(call: Call, query: Parameters, dag_id: str, run_id: str, task_id: str) -> Json:
    with query:
        runs = RunFilter(ids(dag_id), ids(run_id))
        wanted = XComFilter(runs, ids(task_id), keys=query.many("xcom_key", str))
        indexes, page = query.many("map_index", int), query.page()
        order = tuple(map(Sort, _USUAL_ORDER))
        if not call.v1:
            indexes += query.many("map_index_filter", int)
            order = query.order(_SORT_KEYS, *_USUAL_ORDER)
            runs = runs._replace(
                dag_display_name=query.pattern("dag_display_name"),
                run_id=query.pattern("run_id"),
                logical_date=query.range("logical_date"),
                run_after=query.range("run_after"),
            )
            key, task = query.pattern("xcom_key"), query.pattern("task_id")
            wanted = wanted._replace(runs=runs, key=key, task_id=task)
    all_at_once = Range(gte=max(indexes, default=None), lte=min(indexes, default=None))
    wanted = wanted._replace(map_index=all_at_once)
    found = xcom_entries.search(call.cluster, call.caller, wanted, order, page)
    views = [xcom_view(call.version, entry) for entry in found.items]
    return {"xcom_entries": views, "total_entries": found.total}


@routes.get(_ENTRY)
def get_xcom(call: Call, query: Parameters, **name: str) -> Json:
    with query:
        key = XComKey(map_index=query.one("map_index", int, UNMAPPED), **name)
        stringify = query.one("stringify", bool, call.v1)
        deserialize = query.one("deserialize", bool, False)
    entry = xcom_entries.read(call.cluster, call.caller, key)
    value = value_view(entry.value, call.version if call.v1 or deserialize else None)
    shown = str(value) if stringify and value is not None else value
    return {**xcom_view(call.version, entry), "value": shown}


class NewValue(Body):
    value: Any
    map_index: Integer = UNMAPPED


class NewXCom(NewValue):
    key: str


def _write(call: Call, body: NewValue, name: dict[str, str], *, is_new: bool) -> Json:
    key = XComKey(map_index=body.map_index, **name)
    entry = xcom_entries.write(call.cluster, call.caller, key, body.value, is_new=is_new)
    return {**xcom_view(V2, entry), "value": value_view(entry.value)}


@routes.post(_ENTRIES, V2, status=201)
def create_xcom(call: Call, **task: str) -> Json:
    body = call.body(NewXCom)
    return _write(call, body, {**task, "key": body.key}, is_new=True)


@routes.patch(_ENTRY, V2)
def update_xcom(call: Call, **name: str) -> Json:
    return _write(call, call.body(NewValue), name, is_new=False)


@routes.delete(_ENTRY, V2, status=204)
def delete_xcom(call: Call, query: Parameters, **name: str) -> None:
    with query:
        key = XComKey(map_index=query.one("map_index", int, UNMAPPED), **name)
    xcom_entries.delete(call.cluster, call.caller, key)
