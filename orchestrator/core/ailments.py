"""What a worker cannot start, and which work no worker can."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct


class Ailment(Struct, frozen=True, omit_defaults=True):
    cause: str
    dag_version_id: int | None = None  # None if it concerns a submission that is loading


class WorkerHealth(NamedTuple):
    name: str
    queues: Sequence[str]
    ailments: Sequence[Ailment]


def stranded(workers: Iterable[WorkerHealth]) -> dict[tuple[str, int], str]:
    """By queue and DAG version, the tasks that none of these workers can start, with a cause."""
    causes: dict[tuple[str, int], str] = {}
    ailing = []
    for worker in workers:
        versions = {a.dag_version_id: a.cause for a in worker.ailments if a.dag_version_id}
        ailing.append((worker.queues, versions))
        for version, cause in versions.items():
            causes.update(((queue, version), f"{worker.name}: {cause}") for queue in worker.queues)
    return {
        (queue, version): cause
        for (queue, version), cause in causes.items()
        if all(version in versions for queues, versions in ailing if queue in queues)
    }
