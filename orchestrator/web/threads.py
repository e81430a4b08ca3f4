"""Running calls to the database, which block, beside the server's event loop.

It does without `ThreadPoolExecutor`, whose futures and locks cost as much as a claim's statement.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from orchestrator.core.errors import Unreachable
from orchestrator.protocol.cluster.wire import FIRST_TIMEOUT_SECONDS

T = TypeVar("T")
OnEnd = Callable[[T | Exception], None]


class TooLate(Unreachable):
    """A call was dropped, as it had waited for a thread for longer than its worker waits."""


class Threads:
    """A fixed number of threads, which drop a call that has waited too long for one of them."""

    def __init__(self, count: int, name: str) -> None:
        self._calls: SimpleQueue[
            tuple[Callable[[], Any], OnEnd[Any], asyncio.AbstractEventLoop, float]
        ] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._serve, name=name, daemon=True).start()

    def start(self, call: Callable[[], T], on_end: OnEnd[T]) -> None:
        """Have `on_end` called in the event loop, with the call's result or its error."""
        too_late = time.monotonic() + FIRST_TIMEOUT_SECONDS
        self._calls.put((call, on_end, asyncio.get_running_loop(), too_late))

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.start(call, partial(settle, future))
        return future

    def _serve(self) -> None:
        while True:
            _make(*self._calls.get())


def _make(
    call: Callable[[], T], on_end: OnEnd[T], loop: asyncio.AbstractEventLoop, too_late: float
) -> None:
    try:
        # Its worker has sent it again by now, and copies must not pile up during an outage.
        if time.monotonic() > too_late:
            raise TooLate("The server is too busy, or its database is too slow.")
        loop.call_soon_threadsafe(on_end, call())
    except Exception as error:
        if not loop.is_closed():
            loop.call_soon_threadsafe(on_end, error)


def settle(future: asyncio.Future[T], ending: T | Exception) -> None:
    if future.cancelled():  # the server is stopping
        return
    if isinstance(ending, Exception):
        future.set_exception(ending)
    else:
        future.set_result(ending)
