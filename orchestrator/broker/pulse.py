"""A worker's second heartbeat, and the bell that spares it from polling."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import redis

from orchestrator.broker import address

BEATS_KEY = f"{address.PREFIX}beats"


class WorkerPulse:
    def __init__(
        self,
        url: str,
        worker_id: str,
        interval: float,
        *,
        should_beat: Callable[[], bool],
        on_beat: Callable[[float], None],
        on_bell: Callable[[str], None],
    ) -> None:
        self._client = address.connect(url)
        self._worker_id, self._interval = worker_id, interval
        self._should_beat, self._on_beat, self._on_bell = should_beat, on_beat, on_bell
        self._stopped = threading.Event()

    def start(self) -> None:
        for work in (self._beat, self._listen):
            threading.Thread(target=work, name="pulse", daemon=True).start()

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

    def _listen(self) -> None:
        """A bell that is missed costs only time: each beat to the database asks the same."""
        while True:
            with suppress(redis.RedisError), self._client.pubsub() as bells:
                bells.subscribe(address.channel(self._client))
                while True:
                    if (bell := bells.get_message(timeout=30)) is None:
                        bells.ping()
                    elif bell["type"] == "message":
                        self._on_bell(bell["data"])
            time.sleep(1)


class Bell:
    """Rings workers, at no cost if it cannot."""

    def __init__(self, url: str) -> None:
        self._client = address.connect(url)

    def ring(self, *names: str) -> None:
        with suppress(redis.RedisError):
            for name in names:
                self._client.publish(address.channel(self._client), name)
