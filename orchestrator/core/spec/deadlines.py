"""A DAG's deadline alerts, as data: by when each of its runs should have succeeded."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class Reference(StrEnum):
    """The moment from which a deadline counts."""

    LOGICAL_DATE = "logical_date"
    QUEUED_AT = "queued_at"
    FIXED = "fixed"
    AVERAGE_RUNTIME = "average_runtime"
    CUSTOM = "custom"  # only the user's code knows


class DeadlineSpec(Struct, frozen=True, omit_defaults=True):
    """One alert. Its callback is found by its place among the DAG's alerts."""

    reference: Reference
    seconds: float | None  # after the reference; None if a Variable says
    name: str | None = None
    fixed: datetime | None = None
    min_runs: int = 0  # these two bound the runs that the average is of
    max_runs: int = 0


class MissedDeadline(Struct, frozen=True):
    """A deadline that has passed before its run had succeeded."""

    id: str
    position: int
    due_at: datetime
