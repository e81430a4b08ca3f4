"""The sequence that tells open pages whether anything has changed."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute("CREATE SEQUENCE changes")
