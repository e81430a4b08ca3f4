"""Saving round trips to Postgres, which cost more than the statements that a hand-off needs.

BEGIN, and an INSERT that returns nothing, are held back and travel with the next statement of their
transaction. An error in one is raised by that statement.
"""

from typing import Any

import psycopg2
import sqlalchemy as sa
from psycopg2 import errorcodes, extensions

from orchestrator.store.db.prepared import Prepared

_MOST_BYTES = 1024 * 1024


class Connection(extensions.connection):
    """A driver connection that can hold statements back, to send them with the next one."""

    held: bytearray | None = None  # None outside a transaction
    prepared: Prepared | None = None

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
        if self.held is None or not (self.held or can_wait):
            cursor.execute(statement, parameters)
            return
        self.held += cursor.mogrify(statement, parameters) + b";"
        if not can_wait or len(self.held) > _MOST_BYTES:
            _send_held(cursor)


class PreparingConnection(Connection):
    """A connection that also prepares its frequent statements."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.prepared = Prepared()


def install(engine: sa.Engine) -> None:
    """Route the statements that SQLAlchemy runs through these connections' `send`."""
    sa.event.listen(engine, "do_execute", _execute)
    sa.event.listen(engine, "do_executemany", _send_held)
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


def _send_held(cursor: Any, *_: object) -> None:
    if held := cursor.connection.held:
        text = bytes(held)
        held.clear()
        cursor.execute(text)
