"""The tables of pools, Variables and connections."""

import sqlalchemy as sa

from orchestrator.store.db.columns import Text
from orchestrator.store.db.tables.base import metadata, required

pools = sa.Table(
    "pools",
    metadata,
    sa.Column("name", Text, primary_key=True),
    required("slots", sa.Integer),
    sa.Column("description", Text),
)

variables = sa.Table(
    "variables",
    metadata,
    sa.Column("key", Text, primary_key=True),
    required("sealed", Text),
    required("revision", Text),
    sa.Column("description", Text),
)

connections = sa.Table(
    "connections",
    metadata,
    sa.Column("conn_id", Text, primary_key=True),
    required("sealed", Text),
)
