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
    version: str = ""  # of orchestrator
    listener_hooks: tuple[str, ...] = ()  # of the plugins that are installed on it


class Greeting(Struct, frozen=True):
    """What a worker learns from the gateway before it signs on."""

    token_id: int
    team: str | None  # None for a shared worker
    version: str  # of the server
    public_url: str | None


class Greet(Request[Greeting], frozen=True):
    """Check the token and the versions. It is the one request that names no worker."""


def worker_id_suffix(token_id: int) -> str:
    """What the id of a worker must end in, so that no other token's holder can pose as it."""
    return f":{token_id}"


class BeatAnswer(Struct, frozen=True):
    """What the cluster tells a worker in reply to each heartbeat."""

    should_drain: bool
    claims: dict[str, bool]  # those stored for this worker, each with whether it is still wanted
    job_claims: list[str]  # the same for background jobs
    has_triggers: bool  # whether any are stored for this worker
    has_free_jobs: bool  # or free triggers


class Beat(Request[BeatAnswer], frozen=True):
    """Renew the worker's lease. It also signs the worker on, at first or after it was given up."""

    worker: WorkerIdentity
    status: WorkerStatus
    number: int
    problems: tuple[WorkerProblem, ...] = ()
    loads_previews: bool = False  # a worker of an earlier release does not say so


class AnnounceCapacity(Request[None], frozen=True):
    """Have the coordinator count the slots again, as the last beat told of a change."""


class AbandonClaims(Request[None], frozen=True):
    """Fail the attempts, and free the jobs, that a worker has claimed and does not run."""

    claims: frozenset[str]


class SignOff(Request[None], frozen=True):
    """Remove the worker. Whatever it still holds counts as lost."""
