"""Tracks the messages that no worker is known to have claimed, to publish lost ones again."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import count

from orchestrator.protocol.transport import TaskMessage

_FIRST_WAIT = 2.0
_LONGEST_WAIT = 8.0


@dataclass(slots=True)
class _Sent:
    """A message, its place in the order of publishing, and when to check on it."""

    message: TaskMessage
    position: int
    due: float | None = None
    wait: float = _FIRST_WAIT


class UnclaimedMessages:
    """The messages that were published, in order, until each is claimed.

    A message that merely waits for a slot is left alone, so a queue never floods.
    """

    def __init__(self) -> None:
        self._sent: dict[int, _Sent] = {}
        self._furthest_claimed: dict[str, int] = {}  # by queue
        self._positions = count(1)

    def add(self, message: TaskMessage) -> None:
        self._sent[message.instance_id] = _Sent(message, next(self._positions))

    def claimed(self, instance_id: int) -> None:
        """Forget a message, and note that those before it in its queue were overtaken."""
        if (sent := self._sent.pop(instance_id, None)) and not sent.message.overtakes:
            queue = sent.message.queue
            self._furthest_claimed[queue] = max(sent.position, self._furthest_claimed.get(queue, 0))

    def forget(self, instance_id: int) -> None:
        self._sent.pop(instance_id, None)

    def overdue(self, now: float) -> list[int]:
        """Return the ids of the instances whose messages have waited long enough to be checked."""
        for sent in self._sent.values():
            sent.due = sent.due or now + sent.wait
        return [key for key, sent in self._sent.items() if sent.due and sent.due <= now]

    def resend(
        self, ids: Iterable[int], idle_queues: Collection[str], now: float
    ) -> list[TaskMessage]:
        """Return the messages that a free slot did not take, or that a later one overtook."""
        again = []
        for sent in (self._sent[instance_id] for instance_id in ids):
            queue = sent.message.queue
            if queue in idle_queues or sent.position < self._furthest_claimed.get(queue, 0):
                sent.position, sent.wait = next(self._positions), min(2 * sent.wait, _LONGEST_WAIT)
                sent.due = now + sent.wait
                again.append(sent.message)
        return again
