"""Repeating a call until an outage of the database or the cluster has passed."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from orchestrator.core.errors import Unreachable

T = TypeVar("T")
log = logging.getLogger(__name__)

OUTAGE_RETRY_SECONDS = 600.0


def retry_on_outage(action: Callable[[], T], seconds: float = OUTAGE_RETRY_SECONDS) -> T:
    """Repeat `action`, which must be safe to repeat, through an outage."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while True:
        try:
            return action()
        except Unreachable as error:
            if time.monotonic() + pause > deadline:
                raise
            if pause == 0.02:
                log.warning("%s Trying again.", error)
        time.sleep(pause)
        pause = min(2 * pause, 1.0)
