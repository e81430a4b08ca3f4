"""The runs that custom timetables have planned, and deadlines."""

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    pass
