"""The tables of pools, Variables and connections. Each is one team's, or the whole cluster's."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestrator.store.db.columns import NOW, Moment, Text
from orchestrator.store.db.tables.base import metadata, required

# The `team` of a row that has none: a part of a primary key cannot be null.
CLUSTER_WIDE = ""


def _team() -> sa.Column[str]:
    return sa.Column("team", Text, primary_key=True, server_default=CLUSTER_WIDE)


def _created_at() -> sa.Column[datetime]:
    return required("created_at", Moment, default=NOW)


def owned_by(table: sa.Table, team: str | None) -> sa.ColumnElement[bool]:
    """A filter for a team's own rows, or with None for the cluster's."""
    return table.c.team == (team or CLUSTER_WIDE)


def seen_by(table: sa.Table, team: str | None) -> sa.ColumnElement[bool]:
    """A filter for a team's rows and the cluster's. Ordered by `team`, the cluster's come first."""
    return table.c.team.in_((CLUSTER_WIDE, team or CLUSTER_WIDE))


def resolving(key: sa.Column[str]) -> sa.Select[*tuple[Any, ...]]:
    """Select the row that a team's code gets under the key `name`: `owner`'s, or the cluster's."""
    team = key.table.c.team
    is_seen = (team == CLUSTER_WIDE) | (team == sa.bindparam("owner"))
    found = sa.select(key.table).where(key == sa.bindparam("name"), is_seen)
    return found.order_by(team == CLUSTER_WIDE)


pools = sa.Table(
    "pools",
    metadata,
    sa.Column("name", Text, primary_key=True),
    required("slots", sa.Integer),
    sa.Column("description", Text),
    _team(),
    _created_at(),
)

variables = sa.Table(
    "variables",
    metadata,
    sa.Column("key", Text, primary_key=True),
    required("sealed", Text),
    required("revision", Text),
    sa.Column("description", Text),
    _team(),
    _created_at(),
)

connections = sa.Table(
    "connections",
    metadata,
    sa.Column("conn_id", Text, primary_key=True),
    required("sealed", Text),
    _team(),
    _created_at(),
)
