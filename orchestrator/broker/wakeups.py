"""Wake-up calls to workers over Redis pub/sub, which spare them from polling.

A wake-up that is missed costs only time: each heartbeat to the database asks the same.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import redis
from redis.client import PubSub

from orchestrator.broker import address

_QUIET_SECONDS = 5


class WakeupSender:
    """Wakes workers. If Redis cannot be reached, it does nothing."""

    def __init__(self, url: str) -> None:
        self._client = address.connect(url)
        self._channel = wakeup_channel(address.parse(url).db)

    def notify(self, *names: str) -> None:
        """Publish each name, which is a worker's id, or `JOBS` for all workers."""
        with suppress(redis.RedisError):
            for name in names:
                self._client.publish(self._channel, name)


class WakeupListener:
    """Calls `on_wakeup` with each name that is published, on a thread of its own."""

    def __init__(self, url: str, on_wakeup: Callable[[str], None]) -> None:
        self._client = address.connect(url)
        self._channel = wakeup_channel(address.parse(url).db)
        self._on_wakeup = on_wakeup

    def start(self) -> None:
        threading.Thread(target=self._listen, name="wakeups", daemon=True).start()

    def _listen(self) -> None:
        while True:
            with suppress(redis.RedisError), self._client.pubsub() as subscription:
                subscription.subscribe(self._channel)
                self._relay(subscription)
            time.sleep(1)

    def _relay(self, subscription: PubSub) -> None:
        """Pass wake-ups on until a ping goes unanswered, as after a master has vanished."""
        awaits_pong = False
        while (event := subscription.get_message(timeout=_QUIET_SECONDS)) or not awaits_pong:
            if awaits_pong := event is None:
                subscription.ping()
            elif event["type"] == "message":
                self._on_wakeup(event["data"])


def wakeup_channel(db: int) -> str:
    """Return the channel of this database.

    Channels span a server's databases, and two clusters may share a server.
    """
    return f"{address.PREFIX}{db}:wakeups"
