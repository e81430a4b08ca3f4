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
    held: bytearray | None = None  # None outside a transaction
    prepared: Prepared | None = None

    def run(
        self, db: sa.Connection, statement: str, parameters: Any = None, *, can_wait: bool = False
    ) -> list[tuple[Any, ...]]:
        """Past SQLAlchemy, but with its errors. `db` is what it lent this connection as."""
        try:
            with self.cursor() as cursor:
                if parameters is not None:
                    statement = self.quickest(cursor, statement)
                self.send(cursor, statement, parameters, can_wait=can_wait)
                return cursor.fetchall() if cursor.description else []
        except psycopg2.Error as error:
            if is_lost := bool(self.closed) or _is_demoted(error):
                # As SQLAlchemy does: its idle fellows lead to the same server, and may each hang.
                db.engine.pool._invalidate(db.connection, error)
                db.invalidate(error)
            raise sa.exc.DBAPIError.instance(
                statement, None, error, psycopg2.Error, connection_invalidated=is_lost
            ) from error

    def quickest(self, cursor: Any, statement: str) -> str:
        if self.prepared is None:
            return statement
        if self.get_transaction_status() == extensions.TRANSACTION_STATUS_IDLE:
            self.prepared.catch_up(cursor)
        return self.prepared.in_place_of(statement)

    def send(self, cursor: Any, statement: str, parameters: Any, *, can_wait: bool) -> None:
        if self.held is None or not (self.held or can_wait):
            cursor.execute(statement, parameters)
            return
        self.held += cursor.mogrify(statement, parameters) + b";"
        if not can_wait or len(self.held) > _MOST_BYTES:
            _send_held(cursor)


class PreparingConnection(Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.prepared = Prepared()


def install(engine: sa.Engine) -> None:
    sa.event.listen(engine, "do_execute", _execute)
    sa.event.listen(engine, "do_executemany", _send_held)
    sa.event.listen(engine, "handle_error", _drop_if_demoted)


def begin(db: sa.Connection) -> None:
    driver(db).held = bytearray(b"BEGIN;")


def end(db: sa.Connection) -> None:
    if not db.invalidated:
        driver(db).held = None


def driver(db: sa.Connection) -> Connection:
    if db.invalidated:  # or it would connect anew, and go on outside the transaction
        raise sa.exc.DisconnectionError("The connection was lost.")
    connection = db.connection.dbapi_connection
    assert isinstance(connection, Connection)
    return connection


def _is_demoted(error: BaseException) -> bool:
    """After a failover, only a new connection can find the new primary."""
    return getattr(error, "pgcode", None) == errorcodes.READ_ONLY_SQL_TRANSACTION


def _drop_if_demoted(context: sa.engine.ExceptionContext) -> None:
    context.is_disconnect |= _is_demoted(context.original_exception)


def _execute(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
    """True tells SQLAlchemy that it has been done."""
    compiled = context and context.compiled
    if compiled:
        statement = cursor.connection.quickest(cursor, statement)
    can_wait = bool(compiled and context.isinsert and not compiled.effective_returning)
    cursor.connection.send(cursor, statement, parameters, can_wait=can_wait)
    return True


def _send_held(cursor: Any, *_: object) -> None:
    if held := cursor.connection.held:
        text = bytes(held)
        held.clear()
        cursor.execute(text)
