"""A worker's requests about itself: that it lives, what it can take, and that it leaves."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from orchestrator.core.scheduling.worker_health import WorkerProblem
from orchestrator.protocol.cluster.interface import Request


class WorkerStatus(StrEnum):
    """Whether a worker is taking messages."""

    CONSUMING = "consuming"
    DISCONNECTED = "disconnected"  # from the broker
    DRAINING = "draining"


class WorkerIdentity(NamedTuple):
    """Who a worker is, and what it offers. The id is new at every start; the name may not be."""

    id: str
    name: str
    host: str
    queues: tuple[str, ...]
    slots: int
    lease_seconds: float


class BeatAnswer(Struct, frozen=True):
    """What the cluster tells a worker in reply to each heartbeat."""

    should_drain: bool
    claims: dict[str, bool]  # those stored for this worker, each with whether it is still wanted
    has_free_jobs: bool  # or free triggers


class Beat(Request[BeatAnswer], frozen=True):
    """Renew the worker's lease. It also signs the worker on, at first or after it was given up."""

    worker: WorkerIdentity
    status: WorkerStatus
    number: int
    problems: tuple[WorkerProblem, ...] = ()


class AnnounceCapacity(Request[None], frozen=True):
    """Have the coordinator count the slots again, as the last beat told of a change."""


class AbandonClaims(Request[None], frozen=True):
    """Fail the attempts whose claims are stored for a worker that no longer supervises them."""

    worker: WorkerIdentity
    claims: frozenset[str]


class SignOff(Request[None], frozen=True):
    """Remove the worker. Whatever it still holds counts as lost."""

    worker_id: str
