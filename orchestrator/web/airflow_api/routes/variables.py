"""Variables. A list holds those that the caller may read: their team's, or the cluster's."""

import json
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from orchestrator.core import limits
from orchestrator.core.connections import masked_fields
from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import Role
from orchestrator.core.spec.dag import Dialect
from orchestrator.services.secrets import variables
from orchestrator.services.secrets.variables import Variable, VariableChange
from orchestrator.web.airflow_api import owned
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.bulk import Bulk
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.json_bodies import Body

routes = Routes()

_FIELDS = ("value", "description")
_ORDER_1 = {"id": "created_at", "key": "key", "value": "value"}
_ORDER_2 = {
    "id": "created_at",
    "key": "key",
    "_val": "value",
    "description": "description",
    **dict.fromkeys(("team_name", "is_encrypted"), "team"),  # each is the same in a whole list
}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


class VariableBody1(Body):
    key: str
    value: str
    description: str | None = None


class VariableBody(owned.Owned):
    key: Annotated[str, Field(max_length=limits.ID_LENGTH)]
    value: Annotated[Any, AfterValidator(_as_text)]
    description: str | None = None


def _body(call: Call) -> VariableBody | VariableBody1:
    return call.body(VariableBody1) if call.v1 else call.body(VariableBody)


def _view(call: Call, variable: Variable) -> Json:
    view = {"key": variable.key, "value": variable.value, "description": variable.description}
    if call.v1:
        return view
    value = masked_fields.hide_in_text(variable.key, variable.value, Dialect.AIRFLOW_3)
    return view | {"value": value, "is_encrypted": True, "team_name": variable.team}


def _whole(body: VariableBody | VariableBody1) -> VariableChange:
    return VariableChange(body.value, body.description or "")


def _partial(body: VariableBody | VariableBody1, mask: Collection[str]) -> VariableChange:
    fields = owned.given(body, _FIELDS, mask)
    description = fields["description"] or "" if "description" in fields else None
    return VariableChange(fields.get("value"), description)


@routes.get("/variables", role=Role.OPERATOR)
def list_variables(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(_ORDER_1 if call.v1 else _ORDER_2, "id")
        keys, team = query.pattern("variable_key"), query.one("team", str)
    found = variables.read_page(call.cluster, call.caller, keys, order, page, team)
    return {"variables": [_view(call, each) for each in found.items], "total_entries": found.total}


@routes.get("/variables/{key:path}", role=Role.OPERATOR)
def get_variable(call: Call, query: Parameters, key: str) -> Json:
    with query:
        team = query.one("team", str)
    return _view(call, variables.read(call.cluster, call.caller, key, team))


@routes.post("/variables", V1)
@routes.post("/variables", V2, status=201)
def create_variable(call: Call, query: Parameters) -> Json:
    """Version 1 overwrites one that exists, and answers with what it was sent."""
    with query:
        body = _body(call)
        team = owned.team_of(body, query.one("team", str))
    expect = Expect.EITHER if call.v1 else Expect.NEW
    (key,) = variables.write(call.cluster, call.caller, {body.key: _whole(body)}, team, expect)
    if call.v1:
        return body.model_dump(exclude_unset=True) | {"key": key}
    return _view(call, variables.read(call.cluster, call.caller, key, team))


@routes.patch("/variables/{key:path}")
def edit_variable(call: Call, query: Parameters, key: str) -> Json:
    with query:
        body, mask = _body(call), query.update_mask(*_FIELDS, "team_name")
        team = owned.team_of(body, query.one("team", str))
    if body.key != key:
        raise BadInput("The key in the body is not that in the address. A key cannot be changed.")
    variables.write(call.cluster, call.caller, {key: _partial(body, mask)}, team, Expect.EXISTING)
    return _view(call, variables.read(call.cluster, call.caller, key, team))


@routes.delete("/variables/{key:path}", status=204)
def delete_variable(call: Call, query: Parameters, key: str) -> None:
    with query:
        team = query.one("team", str)
    variables.delete(call.cluster, call.caller, key, team)


@routes.patch("/variables", V2)
def change_variables(call: Call, query: Parameters) -> Json:
    def write(
        bodies: dict[str, VariableBody], team: str | None, expect: Expect, mask: Collection[str]
    ) -> list[str]:
        changes = {
            key: _partial(body, mask) if expect.is_edit else _whole(body)
            for key, body in bodies.items()
        }
        return variables.write(call.cluster, call.caller, changes, team, expect)

    with query:
        team = query.one("team", str)
    return owned.perform_bulk(
        call.body(Bulk[VariableBody]),
        team,
        lambda body: body.key,
        write,
        lambda *chosen: variables.delete_many(call.cluster, call.caller, *chosen),
    )
