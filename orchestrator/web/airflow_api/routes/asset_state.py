"""The state stores of assets, which only version 2 has."""

import json
from typing import Any

from orchestrator.core.permissions import Role
from orchestrator.services.dags import asset_state
from orchestrator.services.dags.asset_state import AssetState
from orchestrator.web.airflow_api.answers import Invalid, Json, Problem
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.json_bodies import Body

routes = Routes()

_STORE = "/assets/{asset_id:int}/state-store"
_VALUE = _STORE + "/{key:path}"


class NewValue(Body):
    value: Any


def _view(found: AssetState) -> Json:
    value, at = json.loads(found.state.value), found.written_at
    return {"key": found.key, "value": value, "updated_at": at, "last_updated_by": None}


@routes.get(_STORE, V2, role=Role.OPERATOR)
def list_values(call: Call, query: Parameters, asset_id: int) -> Json:
    with query:
        page, team = query.page(), query.one("team", str)
    found, total = asset_state.list_values(call.cluster, call.caller, asset_id, page, team)
    return {"asset_state_store": [_view(each) for each in found], "total_entries": total}


@routes.get(_VALUE, V2, role=Role.OPERATOR)
def get_value(call: Call, query: Parameters, asset_id: int, key: str) -> Json:
    with query:
        team = query.one("team", str)
    return _view(asset_state.read(call.cluster, call.caller, asset_id, key, team))


@routes.put(_VALUE, V2, status=204)
def set_value(call: Call, query: Parameters, asset_id: int, key: str) -> None:
    with query:
        team = query.one("team", str)
    if (value := call.body(NewValue).value) is None:
        raise Invalid(Problem(("body", "value"), "It cannot be null. Delete the key instead."))
    text = json.dumps(value, allow_nan=False)
    asset_state.write(call.cluster, call.caller, asset_id, key, text, team)


@routes.delete(_STORE, V2, status=204)
@routes.delete(_VALUE, V2, status=204)
def delete_values(call: Call, query: Parameters, asset_id: int, key: str | None = None) -> None:
    with query:
        team = query.one("team", str)
    asset_state.delete(call.cluster, call.caller, asset_id, key, team)
