"""Saving round trips to Postgres, which cost more than the statements that a hand-off needs.

BEGIN, and an INSERT that returns nothing, are held back and travel with the next statement of their
transaction. An error in one is raised by that statement.
"""

import select
from typing import Any

import psycopg2
import sqlalchemy as sa
from psycopg2 import errorcodes, extensions

from orchestrator.store.db import large_values
from orchestrator.store.db.prepared import Prepared


class NoAnswer(psycopg2.OperationalError):
    """The server stayed silent for too long."""


class Connection(extensions.connection):
    """A driver connection that can hold statements back, to send them with the next one."""

    held: bytearray | None = None  # None outside a transaction
    prepared: Prepared | None = None

    def __init__(self, dsn: str, silence_seconds: float | None) -> None:
        self.silence_seconds = silence_seconds
        super().__init__(dsn)

    def run(
        self, db: sa.Connection, statement: str, parameters: Any = None, *, can_wait: bool = False
    ) -> list[tuple[Any, ...]]:
        """Run a statement past SQLAlchemy, and raise its errors. `db` wraps this connection."""
        try:
            with self.cursor() as cursor:
                if parameters is not None:
                    statement = self.prefer_prepared(cursor, statement)
                self.send(cursor, statement, parameters, can_wait=can_wait)
                return cursor.fetchall() if cursor.description else []
        except psycopg2.Error as error:
            if is_lost := bool(self.closed) or _is_demoted(error):
                # As SQLAlchemy does: the idle ones lead to the same server, and may each hang.
                db.engine.pool._invalidate(db.connection, error)
                db.invalidate(error)
            raise sa.exc.DBAPIError.instance(
                statement, None, error, psycopg2.Error, connection_invalidated=is_lost
            ) from error

    def prefer_prepared(self, cursor: Any, statement: str) -> str:
        if self.prepared is None:
            return statement
        if self.get_transaction_status() == extensions.TRANSACTION_STATUS_IDLE:
            self.prepared.prepare_due(cursor)
        return self.prepared.in_place_of(statement)

    def send(self, cursor: Any, statement: str, parameters: Any, *, can_wait: bool) -> None:
        """Send a statement after all that is held back, or if it `can_wait`, hold it back too."""
        if self.held is not None and _size_of(parameters) > large_values.MESSAGE_BYTES:
            _send_held(cursor)
            parameters = large_values.send_ahead(cursor, parameters)
        if self.held is None or not (self.held or can_wait):
            cursor.execute(statement, parameters)
            return
        self.held += cursor.mogrify(statement, parameters) + b";"
        if not can_wait or len(self.held) > large_values.MESSAGE_BYTES:
            _send_held(cursor)


class PreparingConnection(Connection):
    """A connection that also prepares its frequent statements."""

    def __init__(self, dsn: str, silence_seconds: float | None) -> None:
        super().__init__(dsn, silence_seconds)
        self.prepared = Prepared()


def install(engine: sa.Engine) -> None:
    """Route the statements that SQLAlchemy runs through these connections' `send`."""
    extensions.set_wait_callback(wait_with_deadline)
    sa.event.listen(engine, "do_execute", _execute)
    sa.event.listen(engine, "do_executemany", _execute_many)
    sa.event.listen(engine, "handle_error", _drop_if_demoted)


def begin(db: sa.Connection) -> None:
    driver(db).held = bytearray(b"BEGIN;")


def end(db: sa.Connection) -> None:
    if not db.invalidated:
        driver(db).held = None


def driver(db: sa.Connection) -> Connection:
    """Return the driver's connection inside SQLAlchemy's."""
    if db.invalidated:  # or it would connect anew, and go on outside the transaction
        raise sa.exc.DisconnectionError("The connection was lost.")
    connection = db.connection.dbapi_connection
    assert isinstance(connection, Connection)
    return connection


def wait_with_deadline(connection: Any) -> None:
    """Wait for the server's answer for as long as data moves, and give up on a silent one.

    A frozen server still acknowledges packets, so no socket option notices it.
    """
    seconds = getattr(connection, "silence_seconds", None)  # this serves the whole process
    while (state := connection.poll()) != extensions.POLL_OK:
        watch = select.poll()
        watch.register(connection, select.POLLIN | select.POLLOUT * (state != extensions.POLL_READ))
        if not watch.poll(seconds and seconds * 1000):
            raise NoAnswer(f"no answer for {seconds:.0f} s")


def _size_of(parameters: Any) -> int:
    return large_values.size_of(parameters.values()) if isinstance(parameters, dict) else 0


def _is_demoted(error: BaseException) -> bool:
    """Whether a failover has made this server read-only. A new connection finds the primary."""
    return getattr(error, "pgcode", None) == errorcodes.READ_ONLY_SQL_TRANSACTION


def _drop_if_demoted(context: sa.engine.ExceptionContext) -> None:
    context.is_disconnect |= _is_demoted(context.original_exception)


def _execute(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
    """Send a statement for SQLAlchemy. Returning True tells it that this has been done."""
    compiled = context and context.compiled
    if compiled:
        statement = cursor.connection.prefer_prepared(cursor, statement)
    can_wait = bool(compiled and context.isinsert and not compiled.effective_returning)
    cursor.connection.send(cursor, statement, parameters, can_wait=can_wait)
    return True


def _execute_many(cursor: Any, statement: str, rows: Any, context: Any) -> bool:
    """Send a transaction's rows, prepared and in short messages. SQLAlchemy sends any others."""
    if (connection := cursor.connection).held is None:
        return False
    statement = connection.prefer_prepared(cursor, statement)
    for parameters in rows:
        connection.send(cursor, statement, parameters, can_wait=True)
    _send_held(cursor)
    return True


def _send_held(cursor: Any) -> None:
    if held := cursor.connection.held:
        text = bytes(held)
        held.clear()
        cursor.execute(text)
