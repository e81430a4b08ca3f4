"""Saving round trips to Postgres, which cost more than the statements that a hand-off needs.

BEGIN, and an INSERT that returns nothing, are held back and travel with the next statement of their
transaction. An error in one is raised by that statement.
"""

from typing import Any

import sqlalchemy as sa
from psycopg2 import extensions

_MOST_BYTES = 1024 * 1024


class Connection(extensions.connection):
    held: bytearray | None = None  # None outside a transaction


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


def _execute(cursor: Any, statement: str, parameters: Any, context: Any) -> bool | None:
    """True tells SQLAlchemy that it has been done."""
    held = cursor.connection.held
    can_wait = held is not None and context.isinsert and not context.compiled.effective_returning
    if not (held or can_wait):
        return None
    held += cursor.mogrify(statement, parameters) + b";"
    if not can_wait or len(held) > _MOST_BYTES:
        _send_held(cursor)
    return True


def _send_held(cursor: Any, *_: object) -> None:
    if held := cursor.connection.held:
        text = bytes(held)
        held.clear()
        cursor.execute(text)
