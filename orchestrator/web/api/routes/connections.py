"""Connections."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core import limits
from orchestrator.core.listing import Page
from orchestrator.services.secrets import connection_tests, connections
from orchestrator.web.api.common_params import Overwrite, Owner, Words
from orchestrator.web.auth.callers import Operator
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import AsciiJson, Body

router = APIRouter(tags=["variables and connections"])


class ConnectionView(Body):
    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    login: str | None = None
    description: str | None = None
    team: str | None = None


class WholeConnection(TypedDict, total=False):
    conn_id: str
    conn_type: str | None
    host: str | None
    port: int | None
    schema: str | None
    login: str | None
    password: str | None
    extra: str | None
    description: str | None


@router.get("/connections")
def list_connections(
    cluster: ClusterDep,
    caller: Operator,
    paging: PagingDep,
    search: str = "",
    team: str | None = None,
    one_owner: bool = False,
    words: Words = "",
) -> list[ConnectionView]:
    """Lists connections, without passwords and extras, and with the secrets in URLs hidden.

    They are the cluster's, whose `team` is null, and those of the caller's teams.
    With `team` or `one_owner`, only those that a change with the same `team` would reach.
    """
    page = Page(paging.limit, paging.offset)
    found = connections.list_summaries(
        cluster, caller, search, team, one_owner=one_owner, words=words, page=page
    )
    return [ConnectionView.model_validate(each, from_attributes=True) for each in found.items]


@router.get("/connections/{conn_id:path}", response_model=WholeConnection)
def show_connection(
    cluster: ClusterDep, caller: Operator, conn_id: str, team: Owner = None
) -> Response:
    """Returns a connection with its password. That is audited."""
    return AsciiJson(msgspec.structs.asdict(connections.read(cluster, caller, conn_id, team)))


@router.get("/exports/connections", response_model=list[WholeConnection])
def export_connections(cluster: ClusterDep, caller: Operator, team: Owner = None) -> Response:
    """Returns all connections of one team, or of the cluster, with their passwords."""
    return AsciiJson([msgspec.structs.asdict(c) for c in connections.export(cluster, caller, team)])


@router.post("/connections", status_code=204)
def add_connections(
    cluster: ClusterDep,
    caller: Operator,
    body: list[WholeConnection],
    overwrite: Overwrite = False,
    team: Owner = None,
) -> None:
    """Adds connections: all, or none. With `overwrite` it replaces a whole connection."""
    connections.add_many(cluster, caller, body, team, overwrite=overwrite)


class ConnectionEdit(Body):
    conn_type: str | None = None
    host: str | None = None
    port: Annotated[int | None, Field(ge=0, le=65535)] = None
    schema_name: Annotated[str | None, Field(alias="schema")] = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None
    description: str | None = None


class ConnectionTest(Body):
    conn_id: str
    stored: Annotated[bool, Field(description="False for one that has not been saved.")] = True
    fields: Annotated[
        ConnectionEdit | None, Field(description="What to try in place of the stored fields.")
    ] = None
    bundle: Annotated[
        str | None, Field(description="Whose packages to use. By default, one's with the provider.")
    ] = None
    queue: Annotated[
        str | None, Field(min_length=1, description="Only a worker of this queue tests it.")
    ] = None
    seconds: Annotated[
        float,
        Field(
            gt=0, le=limits.LONGEST_CONNECTION_TEST_SECONDS, description="The hook's time limit."
        ),
    ] = limits.CONNECTION_TEST_SECONDS


class TestResult(TypedDict):
    conn_id: str
    team: str | None
    outcome: Literal["passed", "failed", "untested"]
    message: str
    worker: str | None
    bundle: str | None


@router.post("/connections/test")
def test_connection(
    cluster: ClusterDep, caller: Operator, body: ConnectionTest, team: Owner = None
) -> TestResult:
    """Has a worker call the `test_connection()` of the connection's hook, and saves nothing.

    The outcome is `untested` if the type has no hook, or the hook no test. The answer is 503 if no
    worker does it. An operator can test the whole cluster's connection, but only without `fields`.
    """
    fields = body.fields.model_dump(exclude_unset=True, by_alias=True) if body.fields else {}
    request = connection_tests.Request(
        body.conn_id,
        fields,
        "stored" if body.stored else "nothing",
        team,
        body.bundle,
        body.queue,
        body.seconds,
    )
    ticket, verdict = connection_tests.run(cluster, caller, request)
    return {
        "conn_id": ticket.conn_id,
        "team": ticket.owner,
        "outcome": verdict.outcome,
        "message": verdict.message,
        "worker": verdict.worker,
        "bundle": verdict.bundle,
    }


@router.patch("/connections/{conn_id:path}", status_code=204)
def edit_connection(
    cluster: ClusterDep, caller: Operator, conn_id: str, body: ConnectionEdit, team: Owner = None
) -> None:
    """Changes the fields of a connection that are given. Null or an empty text empties one."""
    given = body.model_dump(exclude_unset=True, by_alias=True)
    connections.edit(cluster, caller, conn_id, given, team)


@router.delete("/connections/{conn_id:path}", status_code=204)
def delete_connection(
    cluster: ClusterDep, caller: Operator, conn_id: str, team: Owner = None
) -> None:
    """Deletes a connection. Tasks that use it fail from now on."""
    connections.delete(cluster, caller, conn_id, team)
