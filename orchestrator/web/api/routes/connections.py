"""Variables and connections."""

from collections.abc import Mapping
from typing import Annotated, NotRequired

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.connections import embedded_secrets
from orchestrator.core.errors import BadInput, Conflict, NotFound, did_you_mean
from orchestrator.core.records import ConnectionRecord
from orchestrator.protocol.transport import JOBS
from orchestrator.services.bundles import load_requests
from orchestrator.store.secrets import connections, variables
from orchestrator.web.dependencies import (
    Admin,
    AsciiJson,
    Body,
    Cluster,
    Operator,
    Paging,
    Services,
)

router = APIRouter(tags=["variables and connections"])


def _names(names: list[str]) -> str:
    return ", ".join(names)[:500]


class VariableView(TypedDict):
    key: str
    description: str | None
    value: NotRequired[str]


@router.get("/variables")
def list_variables(
    cluster: Cluster, _: Operator, page: Paging, search: str = ""
) -> list[VariableView]:
    """Without their values."""
    with cluster.database.connect() as db:
        known = [item for item in variables.descriptions(db).items() if search in item[0]]
    return [{"key": key, "description": description} for key, description in page.of(known)]


@router.get("/variables/{key:path}", response_model=VariableView)
def show_variable(cluster: Cluster, caller: Admin, key: str) -> Response:
    """With its value."""
    with cluster.change(caller, "read variable", key) as db:
        if (found := variables.get(db, cluster.cipher, key)) is None:
            hint = did_you_mean(key, variables.descriptions(db))
            raise NotFound(f"There is no Variable {key!r}.{hint}")
    return AsciiJson({"key": key, "value": found.value, "description": found.description})


@router.get("/exports/variables", response_model=list[VariableView])
def export_variables(cluster: Cluster, caller: Admin) -> Response:
    """All of them, with their values."""
    with cluster.change(caller, "export", "variables") as db:
        found = variables.list_all(db, cluster.cipher)
    return AsciiJson(
        [{"key": v.key, "value": v.value, "description": v.description} for v in found]
    )


class VariableSetting(Body):
    value: str | None = None
    description: str | None = None


@router.patch("/variables", status_code=204)
def set_variables(cluster: Cluster, caller: Admin, body: dict[str, VariableSetting]) -> None:
    """Sets each one named: all, or none. What is left out or null stays as it is.

    A bundle that read one while loading is loaded again.
    """
    with cluster.change(caller, "set variable", _names(list(body))) as db:
        changed = []
        for key, setting in sorted(body.items()):
            if setting.value is None:
                variables.describe(db, key, setting.description)
            elif variables.put(db, cluster.cipher, key, setting.value, setting.description):
                changed.append(key)
        load_requests.reload_readers(db, changed)
    cluster.wakeups.notify(JOBS)


@router.delete("/variables/{key:path}", status_code=204)
def delete_variable(cluster: Cluster, caller: Admin, key: str) -> None:
    """A bundle that read it while loading is loaded again."""
    with cluster.change(caller, "delete variable", key) as db:
        if not variables.delete(db, [key]):
            raise NotFound(f"There is no Variable {key!r}.")
        load_requests.reload_readers(db, [key])
    cluster.wakeups.notify(JOBS)


class ConnectionView(Body):
    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    login: str | None = None
    description: str | None = None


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
    cluster: Cluster, _: Operator, page: Paging, search: str = ""
) -> list[ConnectionView]:
    """Without passwords and extras, and with the secrets in URLs hidden."""
    with cluster.database.connect() as db:
        found = [c for c in connections.list_all(db, cluster.cipher) if search in c.conn_id]
    return [_without_secrets(record) for record in page.of(found)]


def _without_secrets(record: ConnectionRecord) -> ConnectionView:
    host, login, description = (
        text and embedded_secrets.hide(text)
        for text in (record.host, record.login, record.description)
    )
    return ConnectionView(
        conn_id=record.conn_id,
        conn_type=record.conn_type,
        host=host,
        port=record.port,
        login=login,
        description=description,
    )


@router.get("/connections/{conn_id:path}", response_model=WholeConnection)
def show_connection(cluster: Cluster, caller: Admin, conn_id: str) -> Response:
    """With its password."""
    with cluster.change(caller, "read connection", conn_id) as db:
        if (found := connections.get(db, cluster.cipher, conn_id)) is None:
            raise _no_connection(cluster, db, conn_id)
    return AsciiJson(msgspec.structs.asdict(found))


def _no_connection(cluster: Services, db: sa.Connection, conn_id: str) -> NotFound:
    known = (record.conn_id for record in connections.list_all(db, cluster.cipher))
    return NotFound(f"There is no connection {conn_id!r}.{did_you_mean(conn_id, known)}")


@router.get("/exports/connections", response_model=list[WholeConnection])
def export_connections(cluster: Cluster, caller: Admin) -> Response:
    """All of them, with their passwords."""
    with cluster.change(caller, "export", "connections") as db:
        return AsciiJson(
            [msgspec.structs.asdict(c) for c in connections.list_all(db, cluster.cipher)]
        )


@router.post("/connections", status_code=204)
def add_connections(
    cluster: Cluster, caller: Admin, body: list[WholeConnection], overwrite: bool = False
) -> None:
    """Adds each one: all, or none. With `overwrite` it replaces a whole connection."""
    records = [_checked(fields) for fields in body]
    with cluster.change(caller, "set connection", _names([r.conn_id for r in records])) as db:
        for record in records:
            if not connections.put(db, cluster.cipher, record, overwrite=overwrite):
                way_out = "Edit it, or replace it with --overwrite."
                raise Conflict(f"The connection {record.conn_id!r} exists. {way_out}")


def _checked(fields: Mapping[str, object]) -> ConnectionRecord:
    try:
        record = msgspec.convert(fields, ConnectionRecord)
        msgspec.json.encode(record)
    except UnicodeError:
        raise BadInput("A connection holds text that is not UTF-8.") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"That is not a connection: {error}.") from None
    return record


class ConnectionEdit(Body):
    conn_type: str | None = None
    host: str | None = None
    port: Annotated[int | None, Field(ge=0, le=65535)] = None
    schema_name: Annotated[str | None, Field(alias="schema")] = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None
    description: str | None = None


@router.patch("/connections/{conn_id:path}", status_code=204)
def edit_connection(cluster: Cluster, caller: Admin, conn_id: str, body: ConnectionEdit) -> None:
    """Changes the fields given, and keeps the others. Null or an empty text empties a field."""
    given = body.model_dump(exclude_unset=True, by_alias=True)
    with cluster.change(caller, "edit connection", conn_id, ", ".join(given)) as db:
        if (old := connections.lock(db, cluster.cipher, conn_id)) is None:
            raise _no_connection(cluster, db, conn_id)
        fields = msgspec.structs.asdict(old)
        for name, new in given.items():
            if isinstance(new, str) and isinstance(fields[name], str):
                new = embedded_secrets.restore(new, fields[name])
            fields[name] = None if new == "" else new
        connections.put(db, cluster.cipher, _checked(fields), overwrite=True)


@router.delete("/connections/{conn_id:path}", status_code=204)
def delete_connection(cluster: Cluster, caller: Admin, conn_id: str) -> None:
    """Tasks that use it fail from now on."""
    with cluster.change(caller, "delete connection", conn_id) as db:
        if not connections.delete(db, conn_id):
            raise NotFound(f"There is no connection {conn_id!r}.")
