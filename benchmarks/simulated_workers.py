"""What one coordinator, one server and Postgres sustain, with workers that start no process.

python benchmarks/simulated_workers.py
"""

import base64
import json
import logging
import multiprocessing
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from multiprocessing.synchronize import Event

import psutil
from bench_cluster import fresh_cluster, print_table
from support.cluster import Cluster
from support.command import wait_for
from support.specs import dag, task
from support.stored import install

from orchestrator.broker import address
from orchestrator.broker.celery_app import CELERY_PREFIX
from orchestrator.broker.heartbeat import BEATS_KEY
from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import Ending
from orchestrator.protocol.cluster.attempts import ClaimAttempt, ReportOutcome
from orchestrator.protocol.cluster.heartbeats import (
    Beat,
    Greet,
    WorkerIdentity,
    WorkerStatus,
    worker_id_suffix,
)
from orchestrator.protocol.notices import Outcome
from orchestrator.store.db.postgres import Postgres
from workers.execution.active_attempts import ActiveAttempts
from workers.gateway.client import GatewayClient
from workers.heartbeat import Heartbeat, beat_interval
from workers.lease import Lease

RUNS, WIDTH = 10, 2000
FLEET = 1000
SUCCESS = Outcome(Ending.SUCCESS, xcoms={"return_value": "1"}, length=1)
CLAIM_ALL = """
UPDATE task_instances t SET state = 'running', tries = tries + 1, started_at = clock_timestamp(),
    claim = t.token, worker_id = %s, worker = %s
FROM unnest(%s::bigint[], %s::text[]) offer(id, token)
WHERE t.id = offer.id AND t.token = offer.token AND state = 'queued' RETURNING t.id
"""
REPORT_ALL = """
WITH done AS (
    UPDATE task_instances SET state = 'success', claim = NULL, length = 1,
        ended_at = clock_timestamp()
    WHERE id = ANY(%s::bigint[]) AND state = 'running' RETURNING *
), tried AS (
    INSERT INTO attempts (instance_id, number, outcome, worker, queued_at, started_at, ended_at)
    SELECT id, tries, state, worker, queued_at, started_at, ended_at FROM done
), returned AS (INSERT INTO xcoms SELECT id, 'return_value', '1', ended_at FROM done)
INSERT INTO events (kind, subject, dag_id) SELECT 'task', id, '' FROM done
"""

SLOTS = 64
Offer = tuple[int, str]  # an instance's id and token


def identity(name: str, slots: int) -> WorkerIdentity:
    return WorkerIdentity(name, "simulated", "host", ("default",), slots, DEFAULT_LEASE_SECONDS)


class ThroughTheGateway:
    """Stores tasks as a real worker does: a claim and a report for each, from many threads."""

    def __init__(self, gateway: GatewayClient, database_url: str, me: WorkerIdentity) -> None:
        self._gateway, self._threads = gateway, ThreadPoolExecutor(SLOTS // 4)

    def finish(self, offers: list[Offer]) -> None:
        list(self._threads.map(self._finish_one, offers))

    def _finish_one(self, offer: Offer) -> None:
        (claim,) = self._gateway.send([ClaimAttempt(*offer, offer[1], "simulated")])
        if claim:
            rest = {"rendered": None, "masked_xcoms": {}, "secrets": [], "log": {}}
            ending = {"outcome": SUCCESS, "died": False, "release": True, "cut_short": False}
            self._gateway.send([ReportOutcome(hold=claim.hold, **ending, **rest)])


class InBulk:
    """Stores the same rows with two statements for all. That leaves the coordinator a core."""

    def __init__(self, gateway: GatewayClient, database_url: str, me: WorkerIdentity) -> None:
        self._database, self._me = Postgres(database_url, prepare=True), me

    def finish(self, offers: list[Offer]) -> None:
        ids, tokens = map(list, zip(*offers, strict=True))
        with self._database.connect() as db:
            values = (self._me.id, self._me.name, ids, tokens)
            claimed = db.exec_driver_sql(CLAIM_ALL, values).scalars().all()
        with self._database.transaction(notify=True) as db:
            db.exec_driver_sql(REPORT_ALL, (list(claimed),))


Way = type[ThroughTheGateway | InBulk]


def work(urls: tuple[str, str, str], token: str, stop: Event, way: Way) -> None:
    """Takes Celery's messages straight from Redis."""
    server_url, database_url, broker_url = urls
    gateway, broker = GatewayClient(server_url, token), address.connect(broker_url)
    (greeting,) = gateway.send([Greet()])
    me = identity(secrets.token_hex(4) + worker_id_suffix(greeting.token_id), SLOTS)
    gateway.speak_for(me.id)
    store, beat_at = way(gateway, database_url, me), 0.0
    while not stop.is_set():
        if time.monotonic() > beat_at:
            beat_at = time.monotonic() + beat_interval(me.lease_seconds)
            gateway.send([Beat(me, WorkerStatus.CONSUMING, int(beat_at))])
        if messages := broker.rpop(f"{CELERY_PREFIX}default", me.slots):
            bodies = (base64.b64decode(json.loads(message)["body"]) for message in messages)
            store.finish([json.loads(body)[0] for body in bodies])
        else:
            time.sleep(0.005)


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    postgres = psutil.Process(cluster.postgres.pid)
    parts = {
        "Coordinator": [psutil.Process(cluster.services["coordinator"].pid)],
        "Server": [psutil.Process(cluster.services["server"].pid)],
        "Postgres": [postgres, *postgres.children()],
        "Redis": [psutil.Process(cluster.redis.pid)],
    }
    used = dict.fromkeys(parts, 0.0)
    for name, group in parts.items():
        for process in reversed(group):  # one that has just ended is in its parent's count
            with suppress(psutil.NoSuchProcess):
                used[name] += sum(process.cpu_times()[:4])
    return used


def throughput(cluster: Cluster, way: Way) -> list[list[str]]:
    spec = dag(
        task("each", mapped_by="each"), expansions={"each": Fixed(WIDTH)}, max_active_tasks=WIDTH
    )
    with closing(Postgres(cluster.postgres.url)) as database, database.transaction() as db:
        install(db, spec)
    stop = multiprocessing.Event()
    urls = (cluster.url, cluster.postgres.url, cluster.redis.url)
    arguments = (urls, cluster.worker_token, stop, way)
    crew = [multiprocessing.Process(target=work, args=arguments) for _ in range(4)]
    for process in crew:
        process.start()
    try:
        wait_for(lambda: len(cluster.api("GET", "/workers")) == len(crew))
        before = cpu_seconds(cluster)
        for _ in range(RUNS):
            cluster.trigger("test")
        while cluster.sql("SELECT count(ended_at) FROM runs") != [(RUNS,)]:
            time.sleep(1)
        used = {name: seconds - before[name] for name, seconds in cpu_seconds(cluster).items()}
        used["The simulated workers"] = sum(
            sum(psutil.Process(p.pid).cpu_times()[:2]) for p in crew
        )
    finally:
        stop.set()
        for process in crew:
            process.join()
    ((elapsed,),) = cluster.sql("SELECT max(ended_at) - min(queued_at) FROM runs")
    tasks = RUNS * WIDTH
    return [
        [
            "Tasks a second, with all of this on one machine",
            f"{tasks / elapsed.total_seconds():,.0f}",
        ],
        *([f"{name}: CPU for each task", f"{1000 * s / tasks:.2f} ms"] for name, s in used.items()),
    ]


def heartbeats(cluster: Cluster, seconds: int = 20) -> list[list[str]]:
    """The real heartbeat, through the gateway."""
    broker, interval = address.connect(cluster.redis.url), beat_interval(DEFAULT_LEASE_SECONDS)
    (greeting,) = GatewayClient(cluster.url, cluster.worker_token).send([Greet()])
    names = [f"idle{n}{worker_id_suffix(greeting.token_id)}" for n in range(FLEET)]
    stop = threading.Event()

    def beat_in_redis() -> None:
        while not stop.wait(interval):
            for name in names:
                broker.hset(BEATS_KEY, name, str(time.monotonic()))

    threading.Thread(target=beat_in_redis, daemon=True).start()
    for name in names:
        lease = Lease(DEFAULT_LEASE_SECONDS, lambda _: None)
        gateway = GatewayClient(cluster.url, cluster.worker_token)
        gateway.speak_for(name)
        Heartbeat(
            gateway,
            identity(name, 8),
            lease,
            ActiveAttempts(),
            ActiveAttempts(),
            tuple,
            on_answer=lambda _: None,
            on_dismissal=lambda _: stop.set(),
        ).start()
    before = cpu_seconds(cluster)
    time.sleep(seconds)
    shares = {name: (used - before[name]) / seconds for name, used in cpu_seconds(cluster).items()}
    stop.set()
    logging.disable()  # or a thousand heartbeats complain when Postgres stops
    return [
        [f"{name}: share of a core for {FLEET:,} idle workers", f"{share:.0%}"]
        for name, share in shares.items()
    ]


def connections(cluster: Cluster) -> list[list[str]]:
    def count() -> tuple[int, int]:
        time.sleep(3)
        clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        with cluster.broker() as broker:
            return cluster.sql(clients)[0][0], len(broker.client_list())

    before = count()
    cluster.with_workers("real", slots=8, queues="other")
    postgres, redis = (after - was for after, was in zip(count(), before, strict=True))
    cluster.retire("real")
    return [["Connections of one real idle worker", f"{postgres} to Postgres, {redis} to Redis"]]


if __name__ == "__main__":
    for way in (ThroughTheGateway, InBulk):
        with fresh_cluster() as running:
            print_table(
                [way.__name__, "Measured"],
                *throughput(running, way),
            )
        print()
    with fresh_cluster() as running:
        print_table(["", "Measured"], *connections(running), *heartbeats(running))
