"""Requests for a person's answer, asset watchers, and the state stores of tasks and assets."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_MOMENT = sa.DateTime(timezone=True)
_TASK_STATES = (
    *("pending", "scheduled", "queued", "running", "up_for_retry", "up_for_reschedule", "deferred"),
    *("awaiting_input", "success", "failed", "skipped", "upstream_failed", "removed"),
)


def _part_of(name: str, kind: Any, target: str, **options: Any) -> sa.Column[Any]:
    parent = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, kind, parent, nullable=False, **options)


def _texts(*names: str, **options: Any) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, **options) for name in names]


def upgrade() -> None:
    constraint = op.f("ck_task_instances_taskstate")
    op.drop_constraint(constraint, "task_instances")
    op.create_check_constraint(constraint, "task_instances", sa.column("state").in_(_TASK_STATES))
    op.create_table(
        "approvals",
        sa.Column("id", sa.BigInteger, primary_key=True),
        _part_of("instance_id", sa.BigInteger, "task_instances.id", index=True),
        *_texts("token", "request", nullable=False),
        sa.Column("asked_at", _MOMENT, nullable=False),
        sa.Column("deadline", _MOMENT),
        *_texts("sealed", "reply"),
    )
    unanswered = sa.text("reply IS NULL")
    op.create_index(
        "ix_approvals_unanswered", "approvals", ["deadline"], postgresql_where=unanswered
    )
    op.create_table(
        "watchers",
        sa.Column("id", sa.BigInteger, primary_key=True),
        _part_of("dag_id", sa.Text, "dags.dag_id", index=True),
        _part_of("dag_version_id", sa.BigInteger, "dag_versions.id"),
        *_texts("asset_name", "asset_uri", "name", "trigger", "queue", "log", nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False, index=True),
        *_texts("claim", "claimed_team", "worker_id", "error"),
        sa.Column("claimed_at", _MOMENT),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("not_before", _MOMENT),
    )
    op.create_table(
        "task_states",
        _part_of("instance_id", sa.BigInteger, "task_instances.id", primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("sealed", sa.Text, nullable=False),
        sa.Column("expires_at", _MOMENT),
        sa.Column("until_success_of", sa.Integer),
    )
    expiring = sa.text("expires_at IS NOT NULL")
    op.create_index(
        "ix_task_states_expiring", "task_states", ["expires_at"], postgresql_where=expiring
    )
    op.create_table(
        "asset_states",
        *_texts("uri", "key", "team", primary_key=True),
        sa.Column("sealed", sa.Text),
        sa.Column("has_secrets", sa.Boolean, nullable=False),
        sa.Column("written_at", _MOMENT, nullable=False),
    )
