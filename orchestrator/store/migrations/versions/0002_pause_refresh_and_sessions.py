"""Pauses that hold runs, files that are loaded again, locks, ailments, masked XComs, sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_pauses()
    _add_chosen_dialects()
    _add_refreshes()
    _add_sessions()
    op.add_column("versions", sa.Column("lock", sa.Text()))
    op.add_column(
        "versions", sa.Column("upgrade", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("workers", sa.Column("ailments", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("jobs", sa.Column("refusals", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("queue", sa.Text()))
    op.add_column("jobs", sa.Column("not_before", sa.DateTime(timezone=True)))
    op.add_column("runs", sa.Column("cancelled_by", sa.Text()))
    op.add_column("runs", sa.Column("masked_conf", sa.Text()))
    op.add_column("runs", sa.Column("conf_secrets", sa.Text()))
    op.add_column("xcoms", sa.Column("masked", sa.Text()))
    op.add_column("xcoms", sa.Column("secrets", sa.Text()))


def _add_pauses() -> None:
    op.add_column(
        "dags", sa.Column("pause_number", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("runs", sa.Column("ignores_pause", sa.Integer()))
    op.add_column("runs", sa.Column("unheld_tasks", sa.Text()))
    op.add_column("commands", sa.Column("ignores_pause", sa.Integer()))
    # What is under way goes on, as it was promised when it began.
    op.execute("UPDATE runs SET ignores_pause = 0 WHERE ended_at IS NULL")
    op.execute("UPDATE commands SET ignores_pause = 0 WHERE result IS NULL")


def _add_chosen_dialects() -> None:
    op.add_column("dags", sa.Column("chosen_dialect", sa.Integer()))
    # A schedule that is in use keeps its dates. A pattern, as json refuses a NUL in a description.
    op.execute(
        sa.text(
            "UPDATE dags SET chosen_dialect = CAST(substring(summary FROM :guess) AS integer) "
            "WHERE last_interval_start IS NOT NULL OR (NOT paused AND next_run_at IS NOT NULL)"
        ).bindparams(guess=r'"dialect":\{"version":(\d),.*"guessed":true\}')
    )


def _add_refreshes() -> None:
    op.add_column("bundles", sa.Column("refresh_at", sa.DateTime(timezone=True)))
    op.add_column("dags", sa.Column("loaded_at", sa.DateTime(timezone=True)))
    op.create_index(op.f("ix_bundles_refresh_at"), "bundles", ["refresh_at"])
    op.add_column("versions", sa.Column("outside_files", sa.Text()))
    op.add_column("dags", sa.Column("refresh_error", sa.Text()))
    op.add_column("runs", sa.Column("refreshed", sa.Boolean()))
    op.add_column("runs", sa.Column("refresh_error", sa.Text()))
    # Nobody has looked yet at what their files read.
    op.execute("UPDATE bundles SET refresh_at = now() WHERE version_id IS NOT NULL")


def _add_sessions() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("token_id", sa.BigInteger(), nullable=False),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name=op.f("fk_sessions_token_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_sessions")),
    )
