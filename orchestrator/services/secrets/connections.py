"""Reading and changing connections for a person. Each look at a password is audited.

`team` names whose they are. By default it is an operator's own team, and for an admin the cluster.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.connections import edits, embedded_secrets
from orchestrator.core.connections.connection_uri import json_or_none
from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Conflict, OrchestratorError
from orchestrator.core.listing import Listed, Order, Page, Pattern, has_words, ordered
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import ConnectionRecord
from orchestrator.services.access import ownership
from orchestrator.services.access.audit_trail import what_changed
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
    ignores_extra: bool  # it is no JSON object, which was once let in


def list_summaries(
    cluster: Cluster,
    caller: Principal,
    search: str = "",
    team: str | None = None,
    *,
    one_owner: bool = False,
    words: str = "",
    page: Page,
) -> Listed[ConnectionSummary]:
    """List the connections whose id contains `search`: the cluster's, and the caller's teams'.

    Each of the `words` must be in what a summary shows. The database cannot look: all is encrypted.
    """
    caller.require(Role.OPERATOR)
    is_listed = ownership.listed_for(caller, team, one_owner=one_owner)
    with cluster.database.connect() as db:
        listed = connections.list_of_teams(db, cluster.cipher, is_listed)
    found = (_summarise(record, owner) for record, owner in listed if search in record.conn_id)
    return page.of([each for each in found if has_words(words, *map(str, filter(None, each)))])


def _summarise(record: ConnectionRecord, owner: str | None) -> ConnectionSummary:
    host, login, description = (
        text and embedded_secrets.hide(text)
        for text in (record.host, record.login, record.description)
    )
    ignores_extra = not isinstance(json_or_none(record.extra or "{}"), dict)
    return ConnectionSummary(
        record.conn_id,
        record.conn_type,
        host,
        record.port,
        login,
        description,
        owner,
        ignores_extra,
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
        ownership.record(
            db, caller.name, "read connection", [c.conn_id for c in found.items], owner
        )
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
    by_id: dict[str, Mapping[str, object]] = {}
    for fields in given:
        if not isinstance(conn_id := fields.get("conn_id"), str):
            raise BadInput("That is not a connection: it has no `conn_id`.")
        if conn_id in by_id and not overwrite:
            raise Conflict(f"The connection {conn_id!r} is given twice.")
        by_id[conn_id] = fields

    def whole(old: ConnectionRecord, fields: Mapping[str, object]) -> ConnectionRecord:
        return edits.checked({**fields, "conn_id": old.conn_id}, old)

    _store(cluster, caller, by_id, team, Expect.EITHER if overwrite else Expect.NEW, whole)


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
    _store(cluster, caller, {conn_id: given}, team, Expect.EXISTING, edits.edited)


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
    return _store(cluster, caller, changes, team, expect, edits.edited_under_masks)


def _store(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, Mapping[str, object]],
    team: str | None,
    expect: Expect,
    apply: Callable[[ConnectionRecord, Mapping[str, object]], ConnectionRecord],
) -> list[str]:
    verb = "edit" if expect.is_edit else "set"
    with ownership.changing(cluster, caller, team, verb, _KIND, changes, expect) as change:
        db, owner = change.db, change.owner
        for conn_id, given in change.names.items():
            old = ConnectionRecord(conn_id)
            # One that another key has sealed cannot be edited, but it can be replaced.
            with nullcontext() if expect.is_edit else suppress(BadInput):
                old = connections.lock(db, cluster.cipher, conn_id, team=owner) or old
            new = apply(old, changes[given])
            connections.put(db, cluster.cipher, new, overwrite=True, team=owner)
            is_new = conn_id not in change.existing
            change.details[conn_id] = what_changed(edits.differences(old, new), is_new=is_new)
    return list(change.names)


def delete(cluster: Cluster, caller: Principal, conn_id: str, team: str | None = None) -> None:
    delete_many(cluster, caller, [conn_id], team, Expect.EXISTING)


def delete_many(
    cluster: Cluster, caller: Principal, ids: Collection[str], team: str | None, expect: Expect
) -> list[str]:
    """Delete connections, and return their ids."""
    caller.require(Role.OPERATOR)
    with ownership.changing(cluster, caller, team, "delete", _KIND, ids, expect) as change:
        for conn_id in change.names:
            connections.delete(change.db, conn_id, team=change.owner)
    return list(change.names)


def _not_found(
    db: sa.Connection, caller: Principal, conn_id: str, owner: str | None
) -> OrchestratorError:
    return ownership.not_found(caller, "connection", conn_id, owner, connections.ids(db))
