"""Running calls to the database, which block, beside the server's event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from orchestrator.core.errors import Unreachable
from orchestrator.protocol.cluster.wire import FIRST_TIMEOUT_SECONDS

T = TypeVar("T")


class Threads:
    """A fixed number of threads, which drop a call that has waited too long for one of them."""

    def __init__(self, count: int, name: str) -> None:
        self._pool = ThreadPoolExecutor(count, name)

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        too_late = time.monotonic() + FIRST_TIMEOUT_SECONDS

        def unless_late() -> T:
            # Its worker has sent it again by now, and copies must not pile up during an outage.
            if time.monotonic() > too_late:
                raise Unreachable("The server is too busy, or its database is too slow.")
            return call()

        return asyncio.get_running_loop().run_in_executor(self._pool, unless_late)
