"""Listing and draining workers. What a worker itself may ask is in `services.workers`."""

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access.audit_trail import audited
from orchestrator.services.context import Cluster
from orchestrator.store.cluster import workers


def list_workers(cluster: Cluster, caller: Principal, queue: str | None) -> list[workers.Worker]:
    """List the workers of a queue, or all. One that has died is listed until its lease is over."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return [
            worker
            for worker in workers.list_all(db)
            if queue in (None, *worker.queues, *worker.served)
        ]


def drain(cluster: Cluster, caller: Principal, name: str) -> None:
    """Have the worker of this name or id take nothing new, finish what it runs, and exit."""
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "drain", name) as db:
        if not (worker_id := workers.request_drain(db, name)):
            hint = did_you_mean(name, (worker.name for worker in workers.list_all(db)))
            raise NotFound(f"There is no worker {name!r}.{hint}")
    cluster.notify_workers(worker_id)
