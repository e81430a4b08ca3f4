"""Column types, the clock and an upsert that behave alike on Postgres and SQLite."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from importlib import import_module
from typing import TypeVar

import sqlalchemy as sa

from orchestrator.process import shelf_life

T = TypeVar("T")

IDS_AT_ONCE = 5_000  # in one statement

# SQLite numbers rows by itself only in a column of type INTEGER.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Text(sa.TypeDecorator[str]):
    """Text with NUL and lone surrogates escaped: users' text may hold them, and Postgres not."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        if not value.isascii():
            value = value.encode(errors="backslashreplace").decode()
        return value.replace("\0", "\\x00")


class Moment(sa.TypeDecorator[datetime]):
    """A time that is always aware and in UTC. SQLite by itself would drop the offset."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value and value.tzinfo is None else value


def one_of(choices: type[Enum]) -> sa.Enum:
    """A column type that stores an enum's values as text, and refuses any other."""
    return sa.Enum(
        choices,
        native_enum=False,
        create_constraint=True,
        length=32,
        values_callable=lambda members: [member.value for member in members],
    )


# The present, by the one clock that all machines share. Postgres's now() is a transaction's start.
NOW = sa.func.clock_timestamp(type_=Moment())


def upsert(
    db: sa.Connection, table: sa.Table, *overwrite: str, returning: str | None = None
) -> sa.Insert:
    """An INSERT that, where the row exists, overwrites these columns or else does nothing."""
    return _upsert(db.dialect.name, table, overwrite, returning)


@cache
def _upsert(
    dialect: str, table: sa.Table, overwrite: tuple[str, ...], returning: str | None
) -> sa.Insert:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table).inline()
    statement: sa.Insert = (
        insert.on_conflict_do_update(
            index_elements=table.primary_key, set_={c: insert.excluded[c] for c in overwrite}
        )
        if overwrite
        else insert.on_conflict_do_nothing()
    )
    return statement.returning(table.c[returning]) if returning else statement


def current_time(db: sa.Connection, *, good_for: float = 0) -> datetime:
    """Read the database's clock. What is made of it is `good_for` so many seconds."""
    shelf_life.limit(good_for)
    return db.execute(sa.select(NOW)).scalar_one()


def in_batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Cut what is to be stored into parts, so that no statement is long."""
    return (items[at : at + size] for at in range(0, len(items), size))
