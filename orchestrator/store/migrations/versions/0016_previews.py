"""Previews of submissions."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column(
        "workers",
        sa.Column("loads_previews", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "previews",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("team", sa.Text, nullable=False),
        sa.Column("proposal", sa.Text, nullable=False),
        sa.Column("archive", sa.LargeBinary),
        sa.Column("loaded", sa.Text),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
    )
