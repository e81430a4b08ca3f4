"""Submissions that may leave out the files that do not load, and previews of submissions."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column(
        "versions", sa.Column("keep_going", sa.Boolean, nullable=False, server_default=sa.false())
    )
