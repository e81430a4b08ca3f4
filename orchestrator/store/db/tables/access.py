"""The tables of tokens, and the audit trail."""

import msgspec
import sqlalchemy as sa

from orchestrator.core.permissions import Grant, Role
from orchestrator.store.db.columns import NOW, Moment, Text, one_of
from orchestrator.store.db.tables.base import id_column, metadata, partial_index, required


class Grants(sa.TypeDecorator[tuple[Grant, ...]]):
    """Grants as JSON, so that the one row which identifies a caller also has their rights."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: tuple[Grant, ...] | None, dialect: sa.Dialect) -> str:
        return msgspec.json.encode(value or ()).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> tuple[Grant, ...]:
        return msgspec.json.decode(value or "[]", type=tuple[Grant, ...])


tokens = sa.Table(
    "tokens",
    metadata,
    id_column(),
    required("name", Text),
    sa.Column("team", Text),  # null for the token of a shared worker
    required("role", one_of(Role)),
    required("digest", Text, unique=True),
    required("created_at", Moment, default=NOW),
    sa.Column("expires_at", Moment),
    sa.Column("revoked_at", Moment),
    required("grants", Grants, server_default="[]"),  # besides its role in its team
    partial_index("ix_tokens_live_name", "name", where="revoked_at IS NULL", unique=True),
)

audit = sa.Table(
    "audit",
    metadata,
    id_column(),
    required("at", Moment, default=NOW),
    required("actor", Text),
    required("action", Text),
    required("target", Text, index=True),
    sa.Column("detail", Text),
    sa.Column("dag_id", Text, index=True),  # no foreign key: an entry outlives what it is about
    sa.Column("run_id", Text),
)
