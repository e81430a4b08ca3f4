"""What one coordinator and Postgres sustain, with workers that claim and report but start nothing.

python benchmarks/simulated_workers.py
"""

import base64
import json
import logging
import multiprocessing
import secrets
import threading
import time
from collections.abc import Callable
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
from orchestrator.protocol.cluster.heartbeats import (
    Greet,
    WorkerIdentity,
    WorkerStatus,
    worker_id_suffix,
)
from orchestrator.protocol.notices import Outcome
from orchestrator.store.cluster import workers
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import attempts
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

Offers = list[tuple[int, str]]  # instance ids and tokens
Finish = Callable[[Postgres, WorkerIdentity, Offers], None]


def identity(name: str, slots: int) -> WorkerIdentity:
    return WorkerIdentity(name, name, "simulated", ("default",), slots, DEFAULT_LEASE_SECONDS)


def one_by_one(database: Postgres, me: WorkerIdentity, offers: Offers) -> None:
    """As a real worker does: the same statements, and two commits for each task."""
    for instance_id, token in offers:
        with database.connect() as db:
            claim = attempts.claim(
                db, instance_id, token, claim=token, worker_id=me.id, worker=me.name
            )
        if claim:
            with database.transaction(notify=True) as db:
                attempts.report(db, claim, SUCCESS)


def together(database: Postgres, me: WorkerIdentity, offers: Offers) -> None:
    """The same rows, in two commits for all. That leaves the coordinator a core of its own."""
    ids, tokens = map(list, zip(*offers, strict=True))
    with database.connect() as db:
        claimed = db.exec_driver_sql(CLAIM_ALL, (me.id, me.name, ids, tokens)).scalars().all()
    with database.transaction(notify=True) as db:
        db.exec_driver_sql(REPORT_ALL, (list(claimed),))


def work(database_url: str, broker_url: str, stop: Event, finish: Finish) -> None:
    """Takes Celery's messages straight from Redis."""
    database, broker, me = (
        Postgres(database_url, prepare=True),
        address.connect(broker_url),
        identity(secrets.token_hex(4), 64),
    )
    beat_at = 0.0
    while not stop.is_set():
        if time.monotonic() > beat_at:
            beat_at = time.monotonic() + beat_interval(me.lease_seconds)
            with database.connect() as db:
                workers.beat(db, me, WorkerStatus.CONSUMING, int(beat_at))
        if messages := broker.rpop(f"{CELERY_PREFIX}default", me.slots):
            bodies = (base64.b64decode(json.loads(message)["body"]) for message in messages)
            finish(database, me, [json.loads(body)[0] for body in bodies])
        else:
            time.sleep(0.005)


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    postgres = psutil.Process(cluster.postgres.pid)
    parts = {
        "Coordinator": [psutil.Process(cluster.services["coordinator"].pid)],
        "Postgres": [postgres, *postgres.children()],
        "Redis": [psutil.Process(cluster.redis.pid)],
    }
    used = dict.fromkeys(parts, 0.0)
    for name, group in parts.items():
        for process in reversed(group):  # one that has just ended is in its parent's count
            with suppress(psutil.NoSuchProcess):
                used[name] += sum(process.cpu_times()[:4])
    return used


def throughput(cluster: Cluster, finish: Finish) -> list[list[str]]:
    spec = dag(
        task("each", mapped_by="each"), expansions={"each": Fixed(WIDTH)}, max_active_tasks=WIDTH
    )
    with closing(Postgres(cluster.postgres.url)) as database, database.transaction() as db:
        install(db, spec)
    stop = multiprocessing.Event()
    arguments = (cluster.postgres.url, cluster.redis.url, stop, finish)
    crew = [multiprocessing.Process(target=work, args=arguments) for _ in range(4)]
    for process in crew:
        process.start()
    try:
        wait_for(lambda: len(cluster.consuming()) == len(crew))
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
            identity(name, 8)._replace(name="idle"),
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
    for way in (one_by_one, together):
        with fresh_cluster() as running:
            print_table(
                [f"Tasks stored {way.__name__.replace('_', ' ')}", "Measured"],
                *throughput(running, way),
            )
        print()
    with fresh_cluster() as running:
        print_table(["", "Measured"], *connections(running), *heartbeats(running))
