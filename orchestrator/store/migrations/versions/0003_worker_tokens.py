"""The gateway: tokens for workers, the teams of workers and claims, and receipts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _allow_worker_tokens()
    _add_bundles_to_jobs()
    _add_receipts()
    for table in ("task_instances", "jobs", "triggers"):
        op.add_column(table, sa.Column("claimed_team", sa.Text()))
    op.add_column("workers", sa.Column("version", sa.Text(), nullable=False, server_default=""))
    op.add_column("workers", sa.Column("token_id", sa.BigInteger()))
    op.add_column("workers", sa.Column("team", sa.Text()))


def _allow_worker_tokens() -> None:
    op.drop_constraint(op.f("ck_tokens_role"), "tokens", type_="check")
    op.create_check_constraint(
        op.f("ck_tokens_role"), "tokens", "role IN ('viewer', 'operator', 'admin', 'worker')"
    )
    op.alter_column("tokens", "team", nullable=True)


def _add_bundles_to_jobs() -> None:
    op.add_column("jobs", sa.Column("bundle_id", sa.BigInteger()))
    # Patterns, as json refuses a NUL in a callback's reason.
    op.execute(
        sa.text(
            """
            UPDATE jobs SET bundle_id = CASE kind
                WHEN 'load' THEN (
                    SELECT bundle_id FROM versions
                    WHERE id = CAST(substring(body FROM :version) AS bigint)
                )
                WHEN 'refresh' THEN CAST(substring(body FROM :bundle) AS bigint)
                ELSE (
                    SELECT bundle_id FROM dag_versions JOIN dags USING (dag_id)
                    WHERE dag_versions.id = CAST(substring(body FROM :dag_version) AS bigint)
                )
            END
            """
        ).bindparams(
            version=r'"version_id":(\d+)',
            bundle=r'"bundle_id":(\d+)',
            dag_version=r'"dag_version_id":(\d+)',
        )
    )


def _add_receipts() -> None:
    op.create_table(
        "receipts",
        sa.Column("worker_id", sa.Text(), nullable=False),
        sa.Column("receipt", sa.Text(), nullable=False),
        sa.Column("result", sa.Text()),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("worker_id", "receipt", name=op.f("pk_receipts")),
    )
    op.create_index(op.f("ix_receipts_at"), "receipts", ["at"])
