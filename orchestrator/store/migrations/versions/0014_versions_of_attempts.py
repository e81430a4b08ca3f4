"""The version of the code that each try ran."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("dag_version_id", sa.BigInteger))
