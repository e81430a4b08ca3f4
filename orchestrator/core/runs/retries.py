"""Decides whether a task is retried after an attempt, and when."""

import math
import zlib
from datetime import datetime, timedelta

from orchestrator.core.records import RunInfo
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import RetryPolicy, TaskSpec
from orchestrator.core.states import Ending, TaskState

AT_ONCE = 1e-6  # the delay of a retry policy that wants none, as 0 stands for the task's own
_LONGEST_BACKOFF = 24 * 3600.0
_A_CENTURY = 36_500 * 24 * 3600.0

_STATES = {
    Ending.SUCCESS: TaskState.SUCCESS,
    Ending.SKIPPED: TaskState.SKIPPED,
    Ending.FAILED: TaskState.FAILED,
    Ending.FAILED_FOR_GOOD: TaskState.FAILED,
    Ending.RESCHEDULE: TaskState.UP_FOR_RESCHEDULE,
    Ending.DEFERRED: TaskState.DEFERRED,
    Ending.AWAITING_INPUT: TaskState.AWAITING_INPUT,
}


def state_after(ending: Ending, tries: int, max_tries: int) -> TaskState:
    """Return a task's state after an attempt. A failure is retried while tries are left."""
    if ending is Ending.FAILED and tries <= max_tries:
        return TaskState.UP_FOR_RETRY
    return _STATES[ending]


def retry_delay(policy: RetryPolicy, tries: int, identity: str) -> float:
    """Return the seconds to wait after try number `tries`.

    A growing delay is spread over [d, 2d) by `identity`, so tasks that failed together do not
    return together, and every coordinator computes the same time.
    """
    delay = policy.delay
    if policy.backoff:
        try:
            grown = max(1.0, delay * math.pow(policy.backoff, tries - 1))
        except OverflowError:
            grown = _LONGEST_BACKOFF
        spread = zlib.crc32(f"{identity}#{tries}".encode()) / 2**32
        delay = min(grown * (1 + spread), _LONGEST_BACKOFF)
    return delay if policy.max_delay is None else min(delay, policy.max_delay)


def wakes_at(run: RunInfo, task: TaskSpec, instance: Instance) -> datetime:
    """Return when an instance that is up for retry or reschedule may run again."""
    delay = instance.delay
    if instance.state is TaskState.UP_FOR_RETRY and not delay:
        delay = retry_delay(task.retry, instance.tries, f"{run.run_id}/{instance.name}")
    return after(instance.ended_at or run.order_date, delay)


def after(moment: datetime, seconds: float) -> datetime:
    """Add a user's number of seconds to a time, within bounds that cannot overflow."""
    return moment + timedelta(seconds=max(0, min(seconds, _A_CENTURY)))
