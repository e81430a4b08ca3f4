"""Reading and changing connections for a person. Only an admin sees passwords, which is audited."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.core.connections import embedded_secrets
from orchestrator.core.errors import BadInput, Conflict, NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import ConnectionRecord
from orchestrator.services.access.audit_trail import audited, joined
from orchestrator.services.context import Cluster
from orchestrator.store.secrets import connections


class ConnectionSummary(NamedTuple):
    """A connection without its password and extra, and with the secrets in its URLs hidden."""

    conn_id: str
    conn_type: str | None
    host: str | None
    port: int | None
    login: str | None
    description: str | None


def list_summaries(
    cluster: Cluster, caller: Principal, search: str = "", *, limit: int, offset: int
) -> list[ConnectionSummary]:
    """List the connections whose id contains `search`."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        found = [c for c in connections.list_all(db, cluster.cipher) if search in c.conn_id]
    return [_summarise(record) for record in found[offset : offset + limit]]


def _summarise(record: ConnectionRecord) -> ConnectionSummary:
    host, login, description = (
        text and embedded_secrets.hide(text)
        for text in (record.host, record.login, record.description)
    )
    return ConnectionSummary(
        record.conn_id, record.conn_type, host, record.port, login, description
    )


def read(cluster: Cluster, caller: Principal, conn_id: str) -> ConnectionRecord:
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "read connection", conn_id) as db:
        if (found := connections.get(db, cluster.cipher, conn_id)) is None:
            raise _not_found(cluster, db, conn_id)
        return found


def export(cluster: Cluster, caller: Principal) -> list[ConnectionRecord]:
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "export", "connections") as db:
        return connections.list_all(db, cluster.cipher)


def add_many(
    cluster: Cluster, caller: Principal, given: Iterable[Mapping[str, object]], *, overwrite: bool
) -> None:
    """Add all of them or none. With `overwrite`, one that exists is replaced whole."""
    caller.require(Role.ADMIN)
    records = [_to_record(fields) for fields in given]
    with audited(
        cluster.database, caller, "set connection", joined(r.conn_id for r in records)
    ) as db:
        for record in records:
            if not connections.put(db, cluster.cipher, record, overwrite=overwrite):
                way_out = "Edit it, or replace it with --overwrite."
                raise Conflict(f"The connection {record.conn_id!r} exists. {way_out}")


def edit(cluster: Cluster, caller: Principal, conn_id: str, given: Mapping[str, object]) -> None:
    """Change the fields given, and keep the others. None or an empty text empties a field.

    A secret that is still hidden as a summary showed it keeps its value.
    """
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "edit connection", conn_id, ", ".join(given)) as db:
        if (old := connections.lock(db, cluster.cipher, conn_id)) is None:
            raise _not_found(cluster, db, conn_id)
        fields = msgspec.structs.asdict(old)
        for name, new in given.items():
            if isinstance(new, str) and isinstance(fields[name], str):
                new = embedded_secrets.restore(new, fields[name])
            fields[name] = None if new == "" else new
        connections.put(db, cluster.cipher, _to_record(fields), overwrite=True)


def delete(cluster: Cluster, caller: Principal, conn_id: str) -> None:
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "delete connection", conn_id) as db:
        if not connections.delete(db, conn_id):
            raise NotFound(f"There is no connection {conn_id!r}.")


def _to_record(fields: Mapping[str, object]) -> ConnectionRecord:
    try:
        record = msgspec.convert(fields, ConnectionRecord)
        msgspec.json.encode(record)
    except UnicodeError:
        raise BadInput("A connection holds text that is not UTF-8.") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"That is not a connection: {error}.") from None
    return record


def _not_found(cluster: Cluster, db: sa.Connection, conn_id: str) -> NotFound:
    known = (record.conn_id for record in connections.list_all(db, cluster.cipher))
    return NotFound(f"There is no connection {conn_id!r}.{did_you_mean(conn_id, known)}")
