"""Tokens for workers, which reach the cluster through its gateway."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.drop_constraint(op.f("ck_tokens_role"), "tokens", type_="check")
    op.create_check_constraint(
        op.f("ck_tokens_role"), "tokens", "role IN ('viewer', 'operator', 'admin', 'worker')"
    )
    op.alter_column("tokens", "team", nullable=True)
