"""The base of a source that watchers share, and that must be told what became of each message."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.authoring.logs import task_log
from orchestrator.protocol.xcom_classes import stored_as

on_rejection: ContextVar[Callable[[], None] | None] = ContextVar("on_rejection", default=None)


class AckTimeout(Exception):
    """Never raised here: a stream waits for its slowest watcher."""


@stored_as("AdvanceOutcome")
@dataclass(frozen=True)
class AdvanceOutcome:
    """How many watchers have dealt with a message, have failed to, and have refused it."""

    acked: int
    failed: int
    rejected: int = 0

    @property
    def is_clean(self) -> bool:
        return self.acked > 0 and not (self.failed or self.rejected)


class AdvanceItem(NamedTuple):
    """A message that all watchers are done with."""

    broker_payload: Any
    outcome: AdvanceOutcome


class SharedStreamProducer(ABC):
    """Reads messages from a broker, and acknowledges them there."""

    @abstractmethod
    def open_stream(self) -> AsyncIterator[tuple[Any, Any]]:
        """Yield each message, with what `advance` needs to know of it."""

    @abstractmethod
    async def advance(self, batch: Sequence[AdvanceItem]) -> None:
        """Commit messages, or have them sent again. They come in the order of the stream."""

    def get_advance_lane(self, broker_payload: Any) -> Hashable:
        """Messages of one lane must be advanced in order. Here all are."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Runs when the stream has ended."""


def reject_shared_stream_event() -> None:
    """In `filter_shared_stream`, refuse the message at hand for good."""
    if reject := on_rejection.get():
        reject()
    else:
        task_log.warning("There is no shared stream whose message could be rejected.")
