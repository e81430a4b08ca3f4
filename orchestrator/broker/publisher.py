"""Publishes the coordinator's messages to Celery's queues, and reads the workers' heartbeats."""

import logging
import queue
import threading
import time
from collections import defaultdict
from typing import Any

import redis
from kombu.exceptions import OperationalError

from orchestrator.broker import address, envelopes
from orchestrator.broker.celery_app import publisher_app
from orchestrator.broker.heartbeat import BEATS_KEY
from orchestrator.broker.wakeups import WakeupSender
from orchestrator.core.scheduling.worker_health import BrokerHeartbeats
from orchestrator.protocol.transport import Outbox

log = logging.getLogger(__name__)

_READ_SECONDS = 1.0
_OUTAGES = (redis.RedisError, OperationalError, OSError)


class Publisher:
    """The `Transport` of a cluster. It has threads of its own, so Redis can never stall a step."""

    def __init__(self, url: str) -> None:
        self._name = str(address.parse(url))
        self._app = publisher_app(url)
        self._client = address.connect(url)
        self._wakeups = WakeupSender(url)
        self._outboxes: queue.SimpleQueue[Outbox] = queue.SimpleQueue()
        self._beats: BrokerHeartbeats | None = None
        for work in (self._publish_all, self._read_beats):
            threading.Thread(target=work, name="publisher", daemon=True).start()

    def send(self, outbox: Outbox) -> None:
        self._outboxes.put(outbox)

    def beats(self) -> BrokerHeartbeats | None:
        return self._beats

    def _read_beats(self) -> None:
        while True:
            asked_at = time.monotonic()
            try:
                counts: Any = self._client.hgetall(BEATS_KEY)
                self._beats = BrokerHeartbeats(asked_at, counts)
            except redis.RedisError:
                self._beats = None
            time.sleep(_READ_SECONDS)

    def _publish_all(self) -> None:
        failing = False
        while True:
            outbox = self._outboxes.get()
            for _ in range(2):  # the first may only show that the connection is stale
                try:
                    self._publish(outbox)
                    failing = False
                    break
                except Exception as error:
                    problem = error
            else:
                if not failing:
                    trace = None if isinstance(problem, _OUTAGES) else problem
                    log.warning(
                        "Cannot publish to Redis at %s: %s", self._name, problem, exc_info=trace
                    )
                failing = True
                while not self._outboxes.empty():  # what stays unclaimed is published again
                    self._outboxes.get()

    def _publish(self, outbox: Outbox) -> None:
        by_queue: defaultdict[tuple[str, bool], list[bytes]] = defaultdict(list)
        for message in outbox.messages:
            envelope = envelopes.envelope(self._app, message)
            by_queue[message.queue, message.overtakes].append(envelope)
        for (name, overtakes), sealed in by_queue.items():
            if overtakes:  # workers take from the right
                self._client.rpush(envelopes.list_of(name), *reversed(sealed))
            else:
                self._client.lpush(envelopes.list_of(name), *sealed)
        outbox.messages.clear()
        self._wakeups.notify(*outbox.wakeups)
        if outbox.gone_workers:
            self._client.hdel(BEATS_KEY, *outbox.gone_workers)
        if outbox.lost:
            # Their worker cannot tell Flower any more.
            with (
                self._app.connection_for_write() as connection,
                self._app.events.Dispatcher(connection) as events,
            ):
                for message_id, reason in outbox.lost.items():
                    events.send("task-failed", uuid=message_id, exception=reason)
