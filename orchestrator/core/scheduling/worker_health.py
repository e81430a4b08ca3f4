"""Judges workers: which are lost, and which tasks no worker is able to start."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

BEATS_PER_LEASE = 12
# A worker kills its attempts this far into a lease, counted from when its last beat was sent.
SELF_FENCE = 0.75
# After how long with no beat in the database a worker is shown as such. A database keeps the first
# in its trigger `news` on `workers`, so a change to it takes a migration that drops that trigger.
OVERDUE_LEASES, SILENT_LEASES = 0.5, 1.0

# How long beats through the broker alone keep a worker. It then stops them itself.
LEASES_WITHOUT_DATABASE = 20
_LONGEST_GAP_SECONDS = 4.0


class StoredHeartbeat(NamedTuple):
    """A worker's count of heartbeats in the database, and its lease."""

    worker_id: str
    beats: int  # as the database has it
    lease_seconds: float


class BrokerHeartbeats(NamedTuple):
    """Each worker's count of heartbeats in the broker, and when they were read."""

    read_at: float  # monotonic
    counts: Mapping[str, int]  # by worker id


class Liveness:
    """Decides when a worker counts as lost, with no need for clocks to agree.

    Lost means that both stores could be read for a whole lease, and neither showed a new beat.
    The broker asks for no token, so its beats count only for as long as a worker would send them.
    """

    def __init__(self) -> None:
        self._heard: dict[str, tuple[int, float]] = {}
        self._stored: dict[str, tuple[int, float]] = {}  # the same, for the database alone
        self._last_look: float | None = None

    def lost(
        self, now: float, heartbeats: Iterable[StoredHeartbeat], broker: BrokerHeartbeats | None
    ) -> list[StoredHeartbeat]:
        """Take in the latest counts, and return the workers that are lost. Call it regularly."""
        watched = self._last_look is not None and now - self._last_look < _LONGEST_GAP_SECONDS
        before, self._heard = self._heard if watched else {}, {}
        stored_before, self._stored = self._stored if watched else {}, {}
        if broker is None or now - broker.read_at > _LONGEST_GAP_SECONDS:
            self._last_look = None
            return []
        self._last_look = now
        lost = []
        for heartbeat in heartbeats:
            known, since = stored_before.get(heartbeat.worker_id, (None, now))
            since = since if known == heartbeat.beats else now
            self._stored[heartbeat.worker_id] = heartbeat.beats, since
            counts = now - since < (LEASES_WITHOUT_DATABASE + 1) * heartbeat.lease_seconds
            # Two threads count the beats, so a change in either is news.
            count = hash((heartbeat.beats, counts and broker.counts.get(heartbeat.worker_id)))
            known, since = before.get(heartbeat.worker_id, (None, now))
            self._heard[heartbeat.worker_id] = (count, since if count == known else now)
            if count == known and broker.read_at - since > heartbeat.lease_seconds:
                lost.append(heartbeat)
        return lost


class WorkerProblem(Struct, frozen=True, omit_defaults=True):
    """Why a worker cannot start some code, such as a full disk."""

    cause: str
    dag_version_id: int | None = None  # None if it concerns a submission that is loading


class WorkerHealth(NamedTuple):
    """A worker's queues, and its problems."""

    name: str
    queues: Sequence[str]
    problems: Sequence[WorkerProblem]


def unstartable_tasks(workers: Iterable[WorkerHealth]) -> dict[tuple[str, int], str]:
    """Return, by queue and DAG version, why none of these workers can start such tasks."""
    causes: dict[tuple[str, int], str] = {}
    unwell = []
    for worker in workers:
        versions = {a.dag_version_id: a.cause for a in worker.problems if a.dag_version_id}
        unwell.append((worker.queues, versions))
        for version, cause in versions.items():
            causes.update(((queue, version), f"{worker.name}: {cause}") for queue in worker.queues)
    return {
        (queue, version): cause
        for (queue, version), cause in causes.items()
        if all(version in versions for queues, versions in unwell if queue in queues)
    }
