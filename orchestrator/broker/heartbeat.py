"""A worker's heartbeat through Redis, which keeps its lease while Postgres is away."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import redis

from orchestrator.broker import address

BEATS_KEY = f"{address.PREFIX}beats"


class RedisHeartbeat:
    """Counts up in Redis at each interval, on a thread of its own, while `should_beat` says so.

    `on_beat` is told when each beat that arrived was sent.
    """

    def __init__(
        self,
        url: str,
        worker_id: str,
        interval: float,
        *,
        should_beat: Callable[[], bool],
        on_beat: Callable[[float], None],
    ) -> None:
        self._client = address.connect(url)
        self._worker_id, self._interval = worker_id, interval
        self._should_beat, self._on_beat = should_beat, on_beat
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._beat, name="redis-heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _beat(self) -> None:
        for number in count(1):
            sent_at = time.monotonic()
            with suppress(redis.RedisError):
                if self._should_beat():
                    self._client.hset(BEATS_KEY, self._worker_id, str(number))
                    self._on_beat(sent_at)
            if self._stopped.wait(self._interval):
                break
        with suppress(redis.RedisError):
            self._client.hdel(BEATS_KEY, self._worker_id)
