"""The state stores of task instances, which only version 2 has."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from orchestrator.core.permissions import Role
from orchestrator.core.records import UNMAPPED
from orchestrator.services.tasks import task_state
from orchestrator.services.tasks.task_state import Store, TaskValue
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import AwareMoment, Parameters
from orchestrator.web.airflow_api.routes.instances import TASK
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.json_bodies import Body

routes = Routes()

_STORE = TASK + "/state-store"
_VALUE = _STORE + "/{key:path}"
_USUAL_RETENTION = timedelta(days=30)


def _as_text(value: Any) -> str:
    if value is None:
        raise ValueError("it cannot be null; delete the key instead")
    return json.dumps(value, allow_nan=False)


class OtherValue(Body):
    value: Annotated[Any, AfterValidator(_as_text)]


class NewValue(OtherValue):
    expires_at: AwareMoment | Literal["default"] | None = "default"


def _store(query: Parameters, task: dict[str, str]) -> Store:
    """`map_index` is the last parameter to be read."""
    with query:
        return Store(map_index=query.one("map_index", int, UNMAPPED), **task)


def _view(found: TaskValue) -> Json:
    times = {"updated_at": found.written_at, "expires_at": found.expires_at}
    return {"key": found.key, "value": json.loads(found.state.value), **times}


@routes.get(_STORE, V2, role=Role.OPERATOR)
def list_values(call: Call, query: Parameters, **task: str) -> Json:
    page = query.page()
    found, total = task_state.list_values(call.cluster, call.caller, _store(query, task), page)
    return {"task_state_store": list(map(_view, found)), "total_entries": total}


@routes.get(_VALUE, V2, role=Role.OPERATOR)
def get_value(call: Call, query: Parameters, key: str, **task: str) -> Json:
    return _view(task_state.read(call.cluster, call.caller, _store(query, task), key))


@routes.put(_VALUE, V2, status=204)
def set_value(call: Call, query: Parameters, key: str, **task: str) -> None:
    store, body = _store(query, task), call.body(NewValue)
    until = (
        datetime.now(UTC) + _USUAL_RETENTION if body.expires_at == "default" else body.expires_at
    )
    task_state.write(call.cluster, call.caller, store, key, body.value, until)


@routes.patch(_VALUE, V2)
def change_value(call: Call, query: Parameters, key: str, **task: str) -> None:
    store, body = _store(query, task), call.body(OtherValue)
    task_state.write(call.cluster, call.caller, store, key, body.value, must_exist=True)


@routes.delete(_STORE, V2, status=204)
@routes.delete(_VALUE, V2, status=204)
def delete_values(call: Call, query: Parameters, key: str | None = None, **task: str) -> None:
    every_index = key is None and query.one("all_map_indices", bool, False)
    task_state.delete(call.cluster, call.caller, _store(query, task), key, every_index=every_index)
