"""Writing a statement for a whole set of rows, which works only on Postgres.

It gets two values: the rows' keys as an array, and a JSON object with an entry for each key. A row
looks its own entry up. With no join to put in order, no plan can come to scan the table.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB, psycopg2

Expression = sa.ColumnElement[Any]


class Entry:
    """The JSON that came for a row, as part of a statement."""

    def __init__(self, key: str) -> None:
        """`key` is the SQL for the row's key."""
        self._json = f"$2 -> {key}::text"

    def text(self, name: str) -> Expression:
        return sa.literal_column(f"({self._json} ->> '{name}')", sa.Text)

    def json(self, name: str) -> Expression:
        return sa.literal_column(f"({self._json} -> '{name}')", JSONB)

    def value(self, column: sa.Column[Any]) -> Expression:
        """The field with a column's name, as that column's type."""
        return sa.cast(self.text(column.name), column.type)

    def records(self, name: str, **kinds: Any) -> sa.TableValuedAlias:
        """The rows of a field that is a list of objects."""
        columns = (sa.column(column, kind) for column, kind in kinds.items())
        rows = sa.func.jsonb_to_recordset(self.json(name))
        return rows.table_valued(*columns, joins_implicitly=True).render_derived(with_types=True)


def is_in_set(key: sa.Column[Any]) -> sa.ColumnElement[bool]:
    return key == sa.any_(sa.literal_column("$1"))


class SetStatement(NamedTuple):
    """A statement as Postgres prepares it. Each row that it returns begins with its key."""

    preparation: str
    constants: dict[str, Any]
    columns: tuple[str, ...]

    @classmethod
    def of(
        cls, statement: sa.Select[*tuple[Any, ...]] | sa.Update, key: sa.Column[Any]
    ) -> "SetStatement":
        dialect = psycopg2.dialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
        text = statement.compile(dialect=dialect, compile_kwargs={"render_postcompile": True})
        columns = tuple(map(str, statement.exported_columns.keys()))
        return cls(f"({key.type.compile(dialect)}[], jsonb) AS {text}", text.params, columns)
