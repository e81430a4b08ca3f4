"""What the coordinator sends to workers. Any of it may be lost, late or doubled."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from orchestrator.core.scheduling.worker_health import BrokerHeartbeats

JOBS = "jobs"  # a wake-up that every worker hears; each also hears its own id


def dismissal_of(worker_id: str) -> str:
    """The wake-up that tells a worker that its token has been revoked or has expired."""
    return f"dismiss {worker_id}"


class TaskMessage(NamedTuple):
    """Tells a worker of the queue that there is a task instance to claim with this token."""

    instance_id: int
    token: str
    queue: str
    title: str  # "dag.task", for monitoring
    detail: str
    overtakes: bool = False  # it goes ahead of the messages that wait in its queue


@dataclass
class Outbox:
    """What a transaction wants sent once it has committed."""

    messages: list[TaskMessage] = field(default_factory=list)
    wakeups: set[str] = field(default_factory=set)
    lost: dict[str, str] = field(default_factory=dict)  # why, by message id
    gone_workers: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.messages or self.wakeups or self.lost or self.gone_workers)


class Transport(Protocol):
    """The coordinator's way to the workers. Neither method may block."""

    def send(self, outbox: Outbox) -> None: ...

    def beats(self) -> BrokerHeartbeats | None:
        """Return the latest heartbeats that came this way, or None if they cannot be read."""
