"""Wake-up calls to workers over Redis pub/sub, which spare them from polling.

A wake-up that is missed costs only time: each heartbeat to the database asks the same.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import redis

from orchestrator.broker import address


class WakeupSender:
    """Wakes workers. If Redis cannot be reached, it does nothing."""

    def __init__(self, url: str) -> None:
        self._client = address.connect(url)

    def notify(self, *names: str) -> None:
        """Publish each name, which is a worker's id, or `JOBS` for all workers."""
        with suppress(redis.RedisError):
            for name in names:
                self._client.publish(_channel(self._client), name)


class WakeupListener:
    """Calls `on_wakeup` with each name that is published, on a thread of its own."""

    def __init__(self, url: str, on_wakeup: Callable[[str], None]) -> None:
        self._client = address.connect(url)
        self._on_wakeup = on_wakeup

    def start(self) -> None:
        threading.Thread(target=self._listen, name="wakeups", daemon=True).start()

    def _listen(self) -> None:
        while True:
            with suppress(redis.RedisError), self._client.pubsub() as subscription:
                subscription.subscribe(_channel(self._client))
                while True:
                    if (event := subscription.get_message(timeout=30)) is None:
                        subscription.ping()
                    elif event["type"] == "message":
                        self._on_wakeup(event["data"])
            time.sleep(1)


def _channel(client: redis.Redis) -> str:
    """Return the channel of this database.

    Channels span a server's databases, and two clusters may share a server.
    """
    return f"{address.PREFIX}{client.get_connection_kwargs().get('db', 0)}:wakeups"
