"""The peak memory and CPU time of each try. Those of earlier tries stay unknown."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("peak_memory_bytes", sa.BigInteger()))
    op.add_column("attempts", sa.Column("cpu_seconds", sa.Float()))
