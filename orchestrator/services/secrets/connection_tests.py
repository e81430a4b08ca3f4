"""Having a worker test a connection, stored or not, with its hook's `test_connection()`.

Whoever may read a connection may try it with changes. Anyone else whose tasks get it may test it
only as it is stored, so that they cannot have its password sent to a host of their choice.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from orchestrator.core import limits
from orchestrator.core.connections import edits
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput, Forbidden, NotFound, Unreachable
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import ConnectionRecord
from orchestrator.core.validation import check_key
from orchestrator.protocol.cluster.background_jobs import CheckConnection
from orchestrator.protocol.cluster.interface import new_receipt
from orchestrator.protocol.inquiries import Finding, Verdict
from orchestrator.services import inquiries
from orchestrator.services.access import ownership
from orchestrator.services.context import Cluster
from orchestrator.services.secrets import hook_environments
from orchestrator.services.workers.connection_tests import Candidate
from orchestrator.store.cluster import findings, jobs
from orchestrator.store.db.columns import current_time
from orchestrator.store.secrets import connections

# For a worker to take the job and start a process, on top of the test's own time.
_GRACE_SECONDS = 30.0
_NO_ANSWER = (
    "No worker has finished the test in {:g} s. They may be busy with other tests, "
    "or still installing the provider. Try again."
)


class Request(NamedTuple):
    """What to test, and where."""

    conn_id: str
    fields: Mapping[str, object]
    # What the fields are laid over. As in Airflow, "same host" is the stored connection if there
    # is one at that host and port, and the fields may hold Airflow's masks.
    base: Literal["stored", "nothing", "same host"]
    team: str | None = None
    bundle: str | None = None
    queue: str | None = None
    seconds: float = limits.CONNECTION_TEST_SECONDS
    save_if_passed: bool = False


class Ticket(Struct, frozen=True):
    """A test that has been asked for."""

    key: str
    conn_id: str
    owner: str | None  # of the connection
    asked_at: datetime
    seconds: float  # after which it is given up


def run(cluster: Cluster, caller: Principal, request: Request) -> tuple[Ticket, Verdict]:
    """Test a connection, and wait for the verdict. Raises Unreachable if no worker gives one."""
    ticket = _start(cluster, caller, request)
    try:
        finding = inquiries.wait_for(cluster, ticket.key, ticket.seconds)
    finally:
        with suppress(Unreachable), cluster.database.transaction() as db:
            _withdraw(db, ticket)
    if finding is None or finding.verdict is None:
        raise Unreachable(_NO_ANSWER.format(ticket.seconds))
    return ticket, finding.verdict


def enqueue(cluster: Cluster, caller: Principal, request: Request) -> str:
    """Start a test, and return the token with which to `look_up` its verdict."""
    ticket = _start(cluster, caller, request)
    return cluster.cipher.seal(msgspec.json.encode(ticket).decode())


def look_up(cluster: Cluster, caller: Principal, token: str) -> tuple[Ticket, Verdict | None]:
    """Return a test's verdict, or None while it has none. It is kept for some minutes."""
    caller.require(Role.OPERATOR)
    unknown = NotFound("There is no test of a connection with that token, or no longer.")
    try:
        ticket = msgspec.json.decode(cluster.cipher.open(token, "It"), type=Ticket)
    except (BadInput, ValueError):
        raise unknown from None
    if not ownership.manages(caller, ticket.owner):
        raise unknown
    with cluster.database.transaction() as db:
        if not findings.is_expected(db, ticket.key):
            if (finding := findings.lookup(db, ticket.key)) is None:
                raise unknown
            return ticket, finding.verdict
        if current_time(db) < ticket.asked_at + timedelta(seconds=ticket.seconds):
            return ticket, None
        verdict = Verdict("untested", _NO_ANSWER.format(ticket.seconds))
        jobs.withdraw_test(db, ticket.key)
        findings.put(db, ticket.key, Finding(verdict=verdict))
    return ticket, verdict


def _withdraw(db: sa.Connection, ticket: Ticket) -> None:
    jobs.withdraw_test(db, ticket.key)
    findings.delete(db, ticket.key)


def _start(cluster: Cluster, caller: Principal, request: Request) -> Ticket:
    caller.require(Role.OPERATOR)
    team, key = ownership.owner_for(caller, request.team), new_receipt()
    check_key("connection's id", request.conn_id)
    with cluster.database.transaction() as db:
        record, owner = _to_test(cluster, db, caller, request, team)
        if not record.conn_type:
            raise BadInput(f"The connection {record.conn_id!r} has no type, so it has no hook.")
        environments = hook_environments.choose(
            db, record.conn_type, team, request.bundle, request.queue
        )
        candidate = Candidate(record, owner, caller.name if request.save_if_passed else None)
        sealed = candidate.seal(cluster.cipher)
        findings.expect(db, key)
        jobs.add(db, CheckConnection(key, sealed, environments, request.seconds, request.queue))
        detail = f"{'not as stored, ' if request.fields else ''}{edits.destination(record)}"
        ownership.record(db, caller.name, "test connection", [record.conn_id], owner, detail)
        now = current_time(db)
    cluster.announce_jobs()
    return Ticket(key, record.conn_id, owner, now, request.seconds + _GRACE_SECONDS)


def _to_test(
    cluster: Cluster, db: sa.Connection, caller: Principal, request: Request, team: str | None
) -> tuple[ConnectionRecord, str | None]:
    """The connection that a request means, and whose it is."""
    conn_id, fields = request.conn_id, request.fields
    if request.base == "nothing":
        return edits.edited(ConnectionRecord(conn_id), fields), team
    own = connections.get(db, cluster.cipher, conn_id, team=team)
    if request.base == "same host":
        return edits.edited_under_masks(
            _if_same_host(own, fields) or ConnectionRecord(conn_id), fields
        ), team
    if own:
        return edits.edited(own, fields), team
    if (shared := connections.get(db, cluster.cipher, conn_id)) is None:
        raise ownership.not_found(caller, "connection", conn_id, team, connections.ids(db))
    if fields and not ownership.manages(caller, None):
        raise Forbidden(
            f"The connection {conn_id!r} is the whole cluster's. You can test it as it is stored; "
            "to try it with changes needs the role admin."
        )
    return edits.edited(shared, fields), None


def _if_same_host(
    stored: ConnectionRecord | None, fields: Mapping[str, object]
) -> ConnectionRecord | None:
    place = ("host", "port")
    if not stored or all(
        (fields[n] or None) == (getattr(stored, n) or None) for n in place if n in fields
    ):
        return stored
    if stored.password and fields.get("password") in (None, MASK):
        raise BadInput(
            "That is not the stored connection's host and port, so give the password too."
        )
    return None
