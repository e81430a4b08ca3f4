"""What an attempt's ending means for its task."""

import zlib

from orchestrator.core.protocol import Ending
from orchestrator.core.spec import RetryPolicy
from orchestrator.core.states import TaskState

_LONGEST_BACKOFF = 24 * 3600.0

_STATES = {
    Ending.SUCCESS: TaskState.SUCCESS,
    Ending.SKIPPED: TaskState.SKIPPED,
    Ending.FAILED: TaskState.FAILED,
    Ending.FAILED_FOR_GOOD: TaskState.FAILED,
    Ending.RESCHEDULE: TaskState.UP_FOR_RESCHEDULE,
}


def state_after(ending: Ending, tries: int, max_tries: int) -> TaskState:
    if ending is Ending.FAILED and tries <= max_tries:
        return TaskState.UP_FOR_RETRY
    return _STATES[ending]


def retry_delay(policy: RetryPolicy, tries: int, identity: str) -> float:
    """Seconds to wait after try number `tries`.

    A growing delay is spread over [d, 2d) by `identity`, so tasks that failed together do not
    return together, and every coordinator computes the same time.
    """
    delay = policy.delay
    if policy.backoff:
        try:
            grown = max(1.0, delay * policy.backoff ** (tries - 1))
        except OverflowError:
            grown = _LONGEST_BACKOFF
        spread = zlib.crc32(f"{identity}#{tries}".encode()) / 2**32
        delay = min(grown * (1 + spread), _LONGEST_BACKOFF)
    return delay if policy.max_delay is None else min(delay, policy.max_delay)
