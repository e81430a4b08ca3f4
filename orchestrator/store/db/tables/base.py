"""The metadata that all tables share, and shorthands for their columns."""

from typing import Any

import sqlalchemy as sa

from orchestrator.store.db.columns import Id

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def id_column() -> sa.Column[int]:
    return sa.Column("id", Id, primary_key=True)


def required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def part_of(name: str, target: str, **options: Any) -> sa.Column[Any]:
    options.setdefault("nullable", False)
    return sa.Column(name, sa.ForeignKey(target, ondelete="CASCADE"), **options)


def partial_index(
    name: str, *columns: str | sa.TextClause, where: str, unique: bool = False
) -> sa.Index:
    clause = sa.text(where)
    return sa.Index(name, *columns, postgresql_where=clause, sqlite_where=clause, unique=unique)
