"""Saving round trips to Postgres, which cost more than the statements that a hand-off needs.

BEGIN, and an INSERT that returns nothing, are held back and travel with the next statement of their
transaction. An error in one is raised by that statement.
"""

from typing import Any

import sqlalchemy as sa
from psycopg2 import extensions

from orchestrator.store.prepared import Prepared

_MOST_BYTES = 1024 * 1024


class Connection(extensions.connection):
    held: bytearray | None = None  # None outside a transaction
    prepared: Prepared | None = None


class PreparingConnection(Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.prepared = Prepared()


def install(engine: sa.Engine) -> None:
    sa.event.listen(engine, "do_execute", _execute)
    sa.event.listen(engine, "do_executemany", _send_held)


def begin(db: sa.Connection) -> None:
    _driver(db).held = bytearray(b"BEGIN;")


def end(db: sa.Connection) -> None:
    if not db.invalidated:
        _driver(db).held = None


def _driver(db: sa.Connection) -> Connection:
    connection = db.connection.dbapi_connection
    assert isinstance(connection, Connection)
    return connection


def _execute(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
    """True tells SQLAlchemy that it has been done."""
    connection = cursor.connection
    held = connection.held
    if connection.prepared and context and context.compiled:
        if connection.get_transaction_status() == extensions.TRANSACTION_STATUS_IDLE:
            connection.prepared.catch_up(cursor)
        statement = connection.prepared.in_place_of(statement)
    can_wait = held is not None and context.isinsert and not context.compiled.effective_returning
    if not (held or can_wait):
        cursor.execute(statement, parameters)
        return True
    held += cursor.mogrify(statement, parameters) + b";"
    if not can_wait or len(held) > _MOST_BYTES:
        _send_held(cursor)
    return True


def _send_held(cursor: Any, *_: object) -> None:
    if held := cursor.connection.held:
        text = bytes(held)
        held.clear()
        cursor.execute(text)
