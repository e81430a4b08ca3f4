"""Variables and connections."""

from typing import NotRequired

import msgspec
from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from orchestrator.core import embedded_secrets
from orchestrator.core.errors import BadInput, Conflict, NotFound, did_you_mean
from orchestrator.core.protocol import ConnectionRecord
from orchestrator.core.transport import JOBS
from orchestrator.store import bundles, connections, variables
from orchestrator.web.services import Admin, AsciiJson, Body, Cluster, Operator, Paging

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
    value: str
    description: str | None = None


@router.patch("/variables", status_code=204)
def set_variables(cluster: Cluster, caller: Admin, body: dict[str, VariableSetting]) -> None:
    """Sets each one named: all, or none. A bundle that read one while loading is loaded again."""
    with cluster.change(caller, "set variable", _names(list(body))) as db:
        changed = [
            key
            for key, setting in sorted(body.items())
            if variables.put(db, cluster.cipher, key, setting.value, setting.description)
        ]
        bundles.reload_readers(db, changed)
    cluster.bell.ring(JOBS)


@router.delete("/variables/{key:path}", status_code=204)
def delete_variable(cluster: Cluster, caller: Admin, key: str) -> None:
    """A bundle that read it while loading is loaded again."""
    with cluster.change(caller, "delete variable", key) as db:
        if not variables.delete(db, [key]):
            raise NotFound(f"There is no Variable {key!r}.")
        bundles.reload_readers(db, [key])
    cluster.bell.ring(JOBS)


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
            known = (record.conn_id for record in connections.list_all(db, cluster.cipher))
            raise NotFound(f"There is no connection {conn_id!r}.{did_you_mean(conn_id, known)}")
    return AsciiJson(msgspec.structs.asdict(found))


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
    """Adds each one: all, or none."""
    try:
        records = msgspec.convert(body, list[ConnectionRecord])
        msgspec.json.encode(records)
    except UnicodeError:
        raise BadInput("A connection holds text that is not UTF-8.") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"That is not a list of connections: {error}.") from None
    with cluster.change(caller, "set connection", _names([r.conn_id for r in records])) as db:
        for record in records:
            if not connections.put(db, cluster.cipher, record, overwrite=overwrite):
                raise Conflict(f"The connection {record.conn_id!r} exists. Use --overwrite.")


@router.delete("/connections/{conn_id:path}", status_code=204)
def delete_connection(cluster: Cluster, caller: Admin, conn_id: str) -> None:
    """Tasks that use it fail from now on."""
    with cluster.change(caller, "delete connection", conn_id) as db:
        if not connections.delete(db, conn_id):
            raise NotFound(f"There is no connection {conn_id!r}.")
