"""The tables of those who are logged in."""

from enum import StrEnum

import sqlalchemy as sa

from orchestrator.store.db.columns import Moment, Text, one_of
from orchestrator.store.db.tables.base import id_column, metadata, part_of, required


class Audience(StrEnum):
    """What a session opens. Its secret is worthless anywhere else."""

    PAGES = "pages"
    COMMANDS = "command line"
    FLOWER = "flower"


# One sign-on of a person at the identity provider.
logins = sa.Table(
    "logins",
    metadata,
    id_column(),
    required("state_digest", Text, unique=True),  # so that a callback works once
    required("issuer", Text),
    required("name", Text),
    required("groups", Text),  # JSON; roles are worked out at each request
    required("expires_at", Moment),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", Text, primary_key=True),
    part_of("token_id", "tokens.id", nullable=True),
    required("is_link", sa.Boolean),  # a login link, which is traded for a session once
    required("expires_at", Moment),
    part_of("login_id", "logins.id", nullable=True, index=True),
    required("audience", one_of(Audience), server_default=Audience.PAGES.value),
    sa.Column("challenge", Text),  # only who knows what this is the hash of can use the link
    part_of("parent", "sessions.digest", nullable=True, index=True),  # it ends with that session
    sa.CheckConstraint("(token_id IS NULL) <> (login_id IS NULL)", name="one_owner"),
)
