"""The states of tasks and runs, spelled as Airflow spells them, and those of bundle versions."""

from collections.abc import Iterable
from enum import StrEnum


class TaskState(StrEnum):
    """The state of a task instance."""

    PENDING = "pending"  # its trigger rule has not decided yet
    SCHEDULED = "scheduled"  # ready, and waiting for a slot
    QUEUED = "queued"  # published, and not yet claimed
    RUNNING = "running"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"  # it waits for a trigger, and has no slot
    AWAITING_INPUT = "awaiting_input"  # it waits for a person's answer, and has no slot
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"
    REMOVED = "removed"  # cleared, and no longer part of the run: its input or the code changed


FAILED_STATES = frozenset({TaskState.FAILED, TaskState.UPSTREAM_FAILED})
FINAL_STATES = FAILED_STATES | {TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED}
IN_FLIGHT_STATES = frozenset({TaskState.QUEUED, TaskState.RUNNING})
SLEEPING_STATES = frozenset({TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE})


# Those that a person should see first come first.
STATES_BY_URGENCY = (
    *("failed", "upstream_failed", "up_for_retry", "awaiting_input", "running", "deferred"),
    *("up_for_reschedule", "queued", "scheduled", "pending", "success", "skipped", "removed"),
)
URGENCY = {state: rank for rank, state in enumerate(STATES_BY_URGENCY)}


def most_urgent(states: Iterable[str]) -> str:
    """The state that stands for several task instances, such as a group or a mapped task."""
    return min(states, key=URGENCY.__getitem__, default="pending")


# The state of a run.
class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


OPEN_RUN_STATES = (RunState.QUEUED, RunState.RUNNING)


# What has made a run.
class RunType(StrEnum):
    MANUAL = "manual"
    SCHEDULED = "scheduled"
    BACKFILL = "backfill"
    ASSET_TRIGGERED = "asset_triggered"


# Who or what has asked for a run.
class TriggeredBy(StrEnum):
    CLI = "cli"
    OPERATOR = "operator"  # a task, as with TriggerDagRunOperator
    REST_API = "rest_api"
    UI = "ui"
    TEST = "test"
    TIMETABLE = "timetable"
    ASSET = "asset"
    BACKFILL = "backfill"


# What has become of one submission of a bundle.
class VersionState(StrEnum):
    # What became of a submitted version of a bundle.
    LOADING = "loading"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNCHANGED = "unchanged"  # the same code and the same DAGs as the current version
    SUPERSEDED = "superseded"  # a later one was accepted first


class Ending(StrEnum):
    """How one attempt ended. `retries.state_after` turns it into the task's state."""

    SUCCESS = "success"
    SKIPPED = "skipped"
    FAILED = "failed"  # retried if tries are left
    FAILED_FOR_GOOD = "failed_for_good"
    RESCHEDULE = "reschedule"
    DEFERRED = "deferred"
    AWAITING_INPUT = "awaiting_input"
