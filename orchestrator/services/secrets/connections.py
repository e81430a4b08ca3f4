"""Reading and changing connections for a person. Each look at a password is audited.

`team` names whose they are. By default it is an operator's own team, and for an admin the cluster.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.core.connections import embedded_secrets, masked_fields
from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Conflict, OrchestratorError
from orchestrator.core.listing import Listed, Order, Page, Pattern, ordered
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import ConnectionRecord
from orchestrator.services.access import ownership
from orchestrator.services.access.audit_trail import joined
from orchestrator.services.access.ownership import managing
from orchestrator.services.context import Cluster
from orchestrator.store.secrets import connections

_KIND = ownership.Kind("connection", connections.ids)


class ConnectionSummary(NamedTuple):
    """A connection without its password and extra, and with the secrets in its URLs hidden."""

    conn_id: str
    conn_type: str | None
    host: str | None
    port: int | None
    login: str | None
    description: str | None
    team: str | None


def list_summaries(
    cluster: Cluster,
    caller: Principal,
    search: str = "",
    team: str | None = None,
    *,
    one_owner: bool = False,
    limit: int,
    offset: int,
) -> list[ConnectionSummary]:
    """List the connections whose id contains `search`: the cluster's, and the caller's teams'."""
    caller.require(Role.OPERATOR)
    is_listed = ownership.listed_for(caller, team, one_owner=one_owner)
    with cluster.database.connect() as db:
        listed = connections.list_of_teams(db, cluster.cipher, is_listed)
    found = [(record, owner) for record, owner in listed if search in record.conn_id]
    return [_summarise(record, owner) for record, owner in found[offset : offset + limit]]


def _summarise(record: ConnectionRecord, owner: str | None) -> ConnectionSummary:
    host, login, description = (
        text and embedded_secrets.hide(text)
        for text in (record.host, record.login, record.description)
    )
    return ConnectionSummary(
        record.conn_id, record.conn_type, host, record.port, login, description, owner
    )


def read(
    cluster: Cluster, caller: Principal, conn_id: str, team: str | None = None
) -> ConnectionRecord:
    with managing(cluster, caller, team, "read connection", conn_id) as (db, owner):
        if (found := connections.get(db, cluster.cipher, conn_id, team=owner)) is None:
            raise _not_found(db, caller, conn_id, owner)
        return found


def read_page(
    cluster: Cluster, caller: Principal, ids: Pattern, order: Order, page: Page, team: str | None
) -> Listed[ConnectionRecord]:
    """List one owner's connections whole. They can be ordered by `created_at` and `team` too."""
    caller.require(Role.OPERATOR)
    owner = ownership.owner_for(caller, team)
    with cluster.database.transaction() as db:
        every = connections.list_all(db, cluster.cipher, team=owner)
        times = connections.creation_times(db, team=owner)

        def value(record: ConnectionRecord, key: str) -> object:
            more = {"created_at": times.get(record.conn_id), "team": owner}
            return more[key] if key in more else getattr(record, key)

        found = page.of(ordered((c for c in every if ids.matches(c.conn_id)), order, value))
        ownership.record(db, caller, "read connection", [c.conn_id for c in found.items], owner)
    return found


def export(cluster: Cluster, caller: Principal, team: str | None = None) -> list[ConnectionRecord]:
    with managing(cluster, caller, team, "export", "connections") as (db, owner):
        return connections.list_all(db, cluster.cipher, team=owner)


def add_many(
    cluster: Cluster,
    caller: Principal,
    given: Iterable[Mapping[str, object]],
    team: str | None = None,
    *,
    overwrite: bool,
) -> None:
    """Add all of them or none. With `overwrite`, one that exists is replaced whole."""
    caller.require(Role.OPERATOR)
    records = [_to_record(fields) for fields in given]
    target = joined(record.conn_id for record in records)
    with managing(cluster, caller, team, "set connection", target) as (db, owner):
        for record in records:
            if not connections.put(db, cluster.cipher, record, overwrite=overwrite, team=owner):
                raise Conflict(
                    f"The connection {record.conn_id!r}{ownership.of(owner)} exists. "
                    "Edit it, or replace it with --overwrite."
                )


def edit(
    cluster: Cluster,
    caller: Principal,
    conn_id: str,
    given: Mapping[str, object],
    team: str | None = None,
) -> None:
    """Change the fields given, and keep the others. None or an empty text empties a field.

    A secret that is still hidden as a summary showed it keeps its value.
    """
    caller.require(Role.OPERATOR)
    with managing(cluster, caller, team, "edit connection", conn_id, joined(given)) as (db, owner):
        if (old := connections.lock(db, cluster.cipher, conn_id, team=owner)) is None:
            raise _not_found(db, caller, conn_id, owner)
        fields = msgspec.structs.asdict(old)
        for name, new in given.items():
            if isinstance(new, str) and isinstance(fields[name], str):
                new = embedded_secrets.restore(new, fields[name])
            fields[name] = None if new == "" else new
        connections.put(db, cluster.cipher, _to_record(fields), overwrite=True, team=owner)


def write(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, Mapping[str, object]],
    team: str | None,
    expect: Expect,
) -> list[str]:
    """Add or edit connections for a client that reads masked values, and return their ids.

    A field that is not given keeps its value, and so does a secret that is still masked.
    """
    caller.require(Role.OPERATOR)
    verb, fields = "edit" if expect.is_edit else "set", {f for c in changes.values() for f in c}
    detail = joined(sorted(fields)) if expect.is_edit else ""
    changing = ownership.changing(cluster, caller, team, verb, _KIND, changes, expect, detail)
    with changing as (db, owner, ids):
        for conn_id in ids:
            old = connections.lock(db, cluster.cipher, conn_id, team=owner)
            record = _edited(old or ConnectionRecord(conn_id), changes[conn_id])
            connections.put(db, cluster.cipher, record, overwrite=True, team=owner)
    return ids


def _edited(old: ConnectionRecord, given: Mapping[str, object]) -> ConnectionRecord:
    fields = msgspec.structs.asdict(old) | dict(given)
    for name in ("password", "extra"):
        if isinstance(new := given.get(name), str):
            what = f"The {name} of the connection {old.conn_id!r}"
            fields[name] = masked_fields.restore_in_text(name, new, getattr(old, name), what)
    return _to_record(fields | {"conn_type": fields["conn_type"] or None})


def delete(cluster: Cluster, caller: Principal, conn_id: str, team: str | None = None) -> None:
    delete_many(cluster, caller, [conn_id], team, Expect.EXISTING)


def delete_many(
    cluster: Cluster, caller: Principal, ids: Collection[str], team: str | None, expect: Expect
) -> list[str]:
    """Delete connections, and return their ids."""
    caller.require(Role.OPERATOR)
    changing = ownership.changing(cluster, caller, team, "delete", _KIND, ids, expect)
    with changing as (db, owner, found):
        for conn_id in found:
            connections.delete(db, conn_id, team=owner)
    return found


def _to_record(fields: Mapping[str, object]) -> ConnectionRecord:
    try:
        record = msgspec.convert(fields, ConnectionRecord)
        msgspec.json.encode(record)
    except UnicodeError:
        raise BadInput("A connection holds text that is not UTF-8.") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"That is not a connection: {error}.") from None
    return record


def _not_found(
    db: sa.Connection, caller: Principal, conn_id: str, owner: str | None
) -> OrchestratorError:
    return ownership.not_found(caller, "connection", conn_id, owner, connections.ids(db))
