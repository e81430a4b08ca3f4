"""Single sign-on: people's logins, and sessions for them, the command line and Flower."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "logins",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("state_digest", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("groups", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_logins")),
        sa.UniqueConstraint("state_digest", name=op.f("uq_logins_state_digest")),
    )
    op.alter_column("sessions", "token_id", nullable=True)
    op.add_column("sessions", sa.Column("login_id", sa.BigInteger()))
    op.add_column(
        "sessions", sa.Column("audience", sa.String(32), nullable=False, server_default="pages")
    )
    op.add_column("sessions", sa.Column("challenge", sa.Text()))
    op.add_column("sessions", sa.Column("parent", sa.Text()))
    for column, table, key in (("login_id", "logins", "id"), ("parent", "sessions", "digest")):
        op.create_foreign_key(
            op.f(f"fk_sessions_{column}"), "sessions", table, [column], [key], ondelete="CASCADE"
        )
        op.create_index(op.f(f"ix_sessions_{column}"), "sessions", [column])
    op.create_check_constraint(
        op.f("ck_sessions_audience"), "sessions", "audience IN ('pages', 'command line', 'flower')"
    )
    op.create_check_constraint(
        op.f("ck_sessions_one_owner"), "sessions", "(token_id IS NULL) <> (login_id IS NULL)"
    )
