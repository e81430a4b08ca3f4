"""Running the statements in the path of every attempt straight on Postgres's driver.

SQLAlchemy still writes them and converts their values, but once: what it does for each call costs
more than the statement itself. A statement must be a constant, with no list among its values.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

Statement = (
    sa.Select[*tuple[Any, ...]]
    | sa.CompoundSelect[*tuple[Any, ...]]
    | sa.Insert
    | sa.Update
    | sa.Delete
)
Values = Mapping[str, Any]
_FLOAT8 = 701  # the code of a column's type, which only the converter of floats looks at


def rows(db: sa.Connection, statement: Statement, values: Values) -> Sequence[Any]:
    """Run a statement, and return its rows."""
    if db.dialect.name != "postgresql":
        return db.execute(statement, values).all()
    compiled = _compile(db.dialect, statement, tuple(values))
    found = _run(db, compiled.text, compiled.bind(values), can_wait=False)
    return [compiled.read(row) for row in found]


def first(db: sa.Connection, statement: Statement, values: Values) -> Any:
    """Run a statement, and return its first row or None."""
    return next(iter(rows(db, statement, values)), None)


def write(
    db: sa.Connection, statement: Statement, values: Values, *, can_wait: bool = False
) -> None:
    """Run a statement that returns nothing.

    In a transaction, an INSERT or one that `can_wait` travels with the next statement, which raises
    its errors.
    """
    if db.dialect.name != "postgresql":
        db.execute(statement, values)
        return
    compiled = _compile(db.dialect, statement, tuple(values))
    _run(db, compiled.text, compiled.bind(values), can_wait=can_wait or statement.is_insert)


def _run(db: sa.Connection, text: str, values: Values, *, can_wait: bool) -> list[tuple[Any, ...]]:
    from orchestrator.store.db import pipelining

    return pipelining.driver(db).run(db, text, values, can_wait=can_wait)


class _Compiled:
    """A statement as the driver's text, with the converters for its values and its rows."""

    def __init__(self, dialect: sa.Dialect, statement: Statement, keys: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(keys))
        assert not compiled.prefetch, "a default that Python computes would be left out"
        self.text = str(compiled)
        self._constants = compiled.construct_params(dict.fromkeys(keys))
        kinds = {name: compiled.binds[name].type.dialect_impl(dialect) for name in self._constants}
        self._writers: dict[str, Callable[[Any], Any]] = {
            name: convert
            for name, kind in kinds.items()
            if (convert := kind.bind_processor(dialect))
        }
        columns = statement.exported_columns
        self._row: Any = namedtuple("Row", map(str, columns.keys()), rename=True)  # type: ignore[misc]
        self._readers = [
            column.type.dialect_impl(dialect).result_processor(dialect, _FLOAT8)
            for column in columns
        ]

    def bind(self, values: Values) -> dict[str, Any]:
        bound = {**self._constants, **values}
        for name, convert in self._writers.items():
            bound[name] = convert(bound[name])
        return bound

    def read(self, row: tuple[Any, ...]) -> Any:
        pairs = zip(self._readers, row, strict=True)
        return self._row._make([convert(value) if convert else value for convert, value in pairs])


_compile = lru_cache(maxsize=64)(_Compiled)
