"""Reading values that may be large, of which Postgres's driver holds three copies for a moment."""

import threading
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

_LARGE_BYTES = 4 * 1024 * 1024
_reading = threading.Lock()

Rows = Sequence[sa.Row[*tuple[Any, ...]]]


def unless_larger(db: sa.Connection, text: sa.ColumnElement[Any], size: int) -> sa.Case[Any]:
    """A text, or NULL if it has more bytes. Postgres knows that without reading it."""
    length = sa.func.octet_length if db.dialect.name == "postgresql" else sa.func.length
    return sa.case((length(text) <= size, text))


def read(
    db: sa.Connection, query: sa.Select[*tuple[Any, ...]], text: sa.ColumnElement[Any]
) -> Rows:
    """Return a query's rows, each with `text` at its end, which must never be NULL.

    Threads take turns at large texts.
    """
    if db.dialect.name != "postgresql":
        return db.execute(query.add_columns(text)).all()
    rows = db.execute(query.add_columns(unless_larger(db, text, _LARGE_BYTES))).all()
    if all(row[-1] is not None for row in rows):
        return rows
    from orchestrator.store.db import pipelining

    with _reading:
        rows = db.execute(query.add_columns(text)).all()
        # The driver never shrinks the buffer that it has read a row into.
        if pipelining.driver(db).held is None:
            db.invalidate()
    # Not in its turn: all of the pool may by now be lent to threads that wait for theirs.
    if db.invalidated:
        db.rollback()
        db.connection  # noqa: B018  # which connects again
    return rows
