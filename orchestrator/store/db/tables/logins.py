"""The tables of those who are logged in."""

import sqlalchemy as sa

from orchestrator.store.db.columns import Moment, Text
from orchestrator.store.db.tables.base import metadata, part_of, required

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    part_of("token_id", "tokens.id"),
    required("is_link", sa.Boolean),  # a login link, which is traded for a session once
    required("expires_at", Moment),
)
