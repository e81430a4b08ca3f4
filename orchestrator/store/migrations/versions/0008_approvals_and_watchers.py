"""Requests for a person's answer, asset watchers and the task state store."""

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    pass
