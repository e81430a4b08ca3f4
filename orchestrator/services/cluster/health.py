"""Finding out which part of the cluster is unwell. Anyone may ask, so it gives no names."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import TTLCache, cached

from orchestrator.broker import suitability
from orchestrator.core.errors import Unreachable
from orchestrator.process import shelf_life
from orchestrator.services.context import Cluster
from orchestrator.store.cluster import coordinator_faults, leadership, workers
from orchestrator.store.cluster.coordinator_faults import Fault
from orchestrator.store.db import write_probe
from orchestrator.store.db.database import Database

OK = "ok"
UNREACHABLE = "unreachable"
_UNKNOWN = {"coordinator": "unknown", "workers": "unknown"}
_CONTAINED, _UNWELL = "contained a fault", "unwell"
_DEADLINE_SECONDS = 3.0
_LATELY_SECONDS = 1.5  # less than the overview waits between two polls


class _Probe:
    """Runs one look at a time, which all who ask meanwhile share: a crowd costs no more."""

    def __init__(self, look: Callable[[Any], dict[str, str]]) -> None:
        self._look = look
        self._threads = ThreadPoolExecutor(thread_name_prefix="health")
        self._lock = threading.Lock()
        self._latest: dict[object, Future[dict[str, str]]] = {}

    def start(self, subject: object) -> Future[dict[str, str]]:
        with self._lock:
            if subject not in self._latest or self._latest[subject].done():
                self._latest[subject] = self._threads.submit(self._look, subject)
            return self._latest[subject]


def check(cluster: Cluster) -> dict[str, str]:
    """Describe the database, the coordinator, the workers and the broker, within a deadline."""
    looks = (_database_probe.start(cluster.database), _broker_probe.start(cluster.broker_url))
    parts = {"database": UNREACHABLE, **_UNKNOWN, "broker": UNREACHABLE}
    for look in wait(looks, _DEADLINE_SECONDS).done:
        if look.exception() is None:
            parts |= look.result()
    return parts


def check_for_a_page(cluster: Cluster) -> dict[str, str]:
    """As `check`, for a page that need not be made again while the answer stays the same."""
    parts = check(cluster)
    shelf_life.rest_on(lambda: _check_lately(cluster) == parts)
    return parts


@cached(TTLCache(1, _LATELY_SECONDS), key=id, lock=threading.Lock())
def _check_lately(cluster: Cluster) -> dict[str, str]:
    return check(cluster)


def is_working(condition: str) -> bool:
    """Whether the coordinator or the workers, as `check` describes them, get their work done."""
    return condition == OK or condition.startswith(_CONTAINED) or condition.endswith(_UNWELL)


class Heartbeats(NamedTuple):
    """When a coordinator and a worker were last heard from."""

    coordinator: datetime | None = None
    worker: datetime | None = None


def latest_heartbeats(cluster: Cluster) -> Heartbeats:
    with cluster.database.connect() as db:
        seen = (worker.seen_at for worker in workers.list_all(db))
        return Heartbeats(leadership.renewed_at(db), max(seen, default=None))


def _from_broker(url: str) -> dict[str, str]:
    defect = suitability.find_defect(url)
    return {"broker": defect.summary if defect else OK}


def _from_database(database: Database) -> dict[str, str]:
    problem = write_probe.why_no_writes(database)
    try:
        with database.connect() as db:
            services = {"coordinator": _coordinator(db), "workers": _workers(db)}
    except Unreachable:
        # Of several hosts we use only the primary. With none, this server can answer nothing.
        return {"database": f"{UNREACHABLE}: {problem}" if problem else UNREACHABLE}
    return {"database": problem or OK, **services}


def _coordinator(db: sa.Connection) -> str:
    faults = coordinator_faults.recent(db)
    if Fault.FAILING in faults:
        return f"its steps keep failing ({faults[Fault.FAILING]})"
    if leadership.current(db) is None:
        return "none leads"
    if Fault.CONTAINED in faults:
        return f"{_CONTAINED} in the last minute ({faults[Fault.CONTAINED]})"
    return OK


def _workers(db: sa.Connection) -> str:
    roster = workers.list_all(db)
    serving = any(worker.takes_tasks and not worker.is_overdue for worker in roster)
    unwell = sum(bool(worker.problem) for worker in roster)
    condition = f"{unwell} of {len(roster)} {_UNWELL}" if unwell else OK
    return condition if serving else "none takes work"


_database_probe, _broker_probe = _Probe(_from_database), _Probe(_from_broker)
