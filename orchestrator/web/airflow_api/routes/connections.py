"""Connections. A list holds those that the caller may read: their team's, or the cluster's."""

import re
from collections.abc import Collection
from typing import Annotated, Final

from pydantic import AfterValidator, Field

from orchestrator.core.connections import masked_fields
from orchestrator.core.connections.connection_uri import json_or_none
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Role
from orchestrator.core.records import ConnectionRecord
from orchestrator.core.spec.dag import Dialect
from orchestrator.services.access import ownership
from orchestrator.services.secrets import connection_tests, connections
from orchestrator.web.airflow_api import owned
from orchestrator.web.airflow_api.answers import Duplicate, Invalid, Json, Problem
from orchestrator.web.airflow_api.bulk import Bulk
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Integer, Parameters
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.json_bodies import Body

routes = Routes()

_PLAIN_FIELDS = ("conn_type", "description", "host", "login", "schema", "port")
_FIELDS = (*_PLAIN_FIELDS, "password", "extra")
_ORDER = {
    **{name: name for name in ("conn_id", "conn_type", "description", "host", "port")},
    "id": "created_at",
    "connection_id": "conn_id",
    "team_name": "team",
}
_TEST_TOKEN = "Airflow-Connection-Test-Token"
_NEW_ID = re.compile(r"[\w.-]{1,200}")


def _json_object(extra: str) -> str:
    if not isinstance(json_or_none(extra or "{}"), dict):
        raise ValueError('it must be the text of a JSON object, such as {"timeout": 10}')
    return extra or "{}"


class _Fields(Body):
    description: str | None = None
    host: str | None = None
    login: str | None = None
    schema_name: Annotated[str | None, Field(alias="schema")] = None
    port: Integer | None = None
    password: str | None = None


class ConnectionEdit1(_Fields):
    connection_id: str | None = None
    conn_type: str = ""
    extra: str | None = None


class ConnectionBody1(_Fields):
    connection_id: str
    conn_type: str
    extra: str | None = None


class ConnectionBody(_Fields, owned.Owned):
    connection_id: str
    conn_type: str
    extra: Annotated[str, AfterValidator(_json_object)] | None = None


def _summary(record: ConnectionRecord) -> Json:
    view = {name: getattr(record, name) for name in _PLAIN_FIELDS}
    return {"connection_id": record.conn_id, **view, "conn_type": record.conn_type or ""}


def _view(call: Call, record: ConnectionRecord, team: str | None) -> Json:
    airflow = Dialect.AIRFLOW_2 if call.v1 else Dialect.AIRFLOW_3
    extra = record.extra and masked_fields.hide_in_text("extra", record.extra, airflow)
    view = _summary(record) | {"extra": extra}
    if call.v1:
        return view
    owner = ownership.owner_for(call.caller, team)
    return view | {"password": MASK if record.password else None, "team_name": owner}


def _changes(body: _Fields, mask: Collection[str] = ()) -> Json:
    """As in Airflow, an empty password keeps the old one: `airflowctl` sends null for no change."""
    fields = owned.given(body, (*_FIELDS, "connection_id"), mask)
    return {n: v for n, v in fields.items() if n != "connection_id" and (v or n != "password")}


def _read(call: Call, conn_id: str, team: str | None) -> Json:
    return _view(call, connections.read(call.cluster, call.caller, conn_id, team), team)


@routes.get("/connections", role=Role.OPERATOR)
def list_connections(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(_ORDER, "id")
        ids, team = query.pattern("connection_id"), query.one("team", str)
    found = connections.read_page(call.cluster, call.caller, ids, order, page, team)
    views = [_summary(each) if call.v1 else _view(call, each, team) for each in found.items]
    return {"connections": views, "total_entries": found.total}


@routes.get("/connections/{conn_id:path}", role=Role.OPERATOR)
def get_connection(call: Call, query: Parameters, conn_id: str) -> Json:
    with query:
        team = query.one("team", str)
    return _read(call, conn_id, team)


@routes.post("/connections", V1)
@routes.post("/connections", V2, status=201)
def create_connection(call: Call, query: Parameters) -> Json:
    with query:
        body = call.body(ConnectionBody1) if call.v1 else call.body(ConnectionBody)
        team, conn_id = owned.team_of(body, query.one("team", str)), body.connection_id.strip()
    if not _NEW_ID.fullmatch(conn_id):
        message = "It must be 1 to 200 letters, digits or _.-"
        raise Invalid(Problem(("body", "connection_id"), message, "string_pattern_mismatch"))
    try:
        changes = {conn_id: _changes(body)}
        connections.write(call.cluster, call.caller, changes, team, Expect.NEW)
    except Conflict as clash:
        raise Duplicate(str(clash)) from None
    return _read(call, conn_id, team)


@routes.patch("/connections/{conn_id:path}")
def edit_connection(call: Call, query: Parameters, conn_id: str) -> Json:
    with query:
        body = call.body(ConnectionEdit1) if call.v1 else call.body(ConnectionBody)
        mask = query.update_mask(*_FIELDS, "team_name", *(() if call.v1 else ("connection_id",)))
        team = owned.team_of(body, query.one("team", str))
    if body.connection_id not in (None, conn_id):
        raise BadInput("The id in the body is not that in the address. An id cannot be changed.")
    if call.v1 and (absent := mask - owned.given(body, _FIELDS).keys()):
        raise BadInput(f"`update_mask` names {min(absent)!r}, which the body lacks.")
    connections.write(
        call.cluster, call.caller, {conn_id: _changes(body, mask)}, team, Expect.EXISTING
    )
    return _read(call, conn_id, team)


@routes.delete("/connections/{conn_id:path}", status=204)
def delete_connection(call: Call, query: Parameters, conn_id: str) -> None:
    with query:
        team = query.one("team", str)
    connections.delete(call.cluster, call.caller, conn_id, team)


@routes.patch("/connections", V2)
def change_connections(call: Call, query: Parameters) -> Json:
    def write(
        bodies: dict[str, ConnectionBody], team: str | None, expect: Expect, mask: Collection[str]
    ) -> list[str]:
        changes = {conn_id: _changes(body, mask) for conn_id, body in bodies.items()}
        return connections.write(call.cluster, call.caller, changes, team, expect)

    with query:
        team = query.one("team", str)
    return owned.perform_bulk(
        call.body(Bulk[ConnectionBody]),
        team,
        lambda body: body.connection_id,
        write,
        lambda *chosen: connections.delete_many(call.cluster, call.caller, *chosen),
    )


def _test_of(body: ConnectionBody | ConnectionBody1, team: str | None) -> connection_tests.Request:
    """Version 2 fills in what is left out or masked from the stored connection."""
    base: Final = "nothing" if isinstance(body, ConnectionBody1) else "same host"
    owner = owned.team_of(body, team)
    return connection_tests.Request(body.connection_id.strip(), _changes(body), base, owner)


@routes.post("/connections/test")
def test_connection(call: Call, query: Parameters) -> Json:
    with query:
        body = call.body(ConnectionBody1) if call.v1 else call.body(ConnectionBody)
        request = _test_of(body, query.one("team", str))
    _, verdict = connection_tests.run(call.cluster, call.caller, request)
    return {"status": verdict.outcome == "passed", "message": verdict.message}


class QueuedTestBody(ConnectionBody):
    commit_on_success: bool = False
    executor: str | None = None  # there is only one
    queue: str | None = None


@routes.post("/connections/enqueue-test", V2, status=202)
def enqueue_test(call: Call, query: Parameters) -> Json:
    with query:
        body = call.body(QueuedTestBody)
        request = _test_of(body, query.one("team", str))
    request = request._replace(queue=body.queue, save_if_passed=body.commit_on_success)
    token = connection_tests.enqueue(call.cluster, call.caller, request)
    return {"token": token, "connection_id": request.conn_id, "state": "pending"}


@routes.get("/connections/enqueue-test", V2, role=Role.OPERATOR)
def get_queued_test(call: Call) -> Json:
    if (token := call.request.headers.get(_TEST_TOKEN)) is None:
        raise Invalid(Problem(("header", _TEST_TOKEN), "It is needed.", "missing"))
    ticket, verdict = connection_tests.look_up(call.cluster, call.caller, token)
    ending = "success" if verdict and verdict.outcome == "passed" else "failed"
    return {
        "token": token,
        "connection_id": ticket.conn_id,
        "state": ending if verdict else "pending",
        "result_message": verdict.message if verdict else None,
        "created_at": ticket.asked_at,
    }


routes.unsupported(
    "There is no set of example connections here. Add those that your DAGs use.",
    "POST /connections/defaults",
    only=V2,
)
