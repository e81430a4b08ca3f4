"""What one coordinator and Postgres sustain, with workers that claim and report but start nothing.

python benchmarks/simulated_workers.py
"""

import base64
import json
import multiprocessing
import secrets
import threading
import time
from contextlib import closing
from multiprocessing.synchronize import Event

import psutil
from bench_cluster import fresh_cluster, print_table
from support.cluster import Cluster
from support.command import wait_for
from support.specs import dag, task
from support.stored import install

from orchestrator.broker import address
from orchestrator.broker.pulse import BEATS_KEY
from orchestrator.core.liveness import DEFAULT_LEASE_SECONDS
from orchestrator.core.protocol import Ending, Outcome
from orchestrator.core.spec import Fixed
from orchestrator.store import attempts, workers
from orchestrator.store.postgres import Postgres
from workers.heartbeat import Heartbeat, beat_interval
from workers.holdings import Holdings
from workers.lease import Lease

RUNS, WIDTH = 10, 2000
FLEET = 1000
SUCCESS = Outcome(Ending.SUCCESS, xcoms={"return_value": "1"}, length=1)


def identity(name: str, slots: int) -> workers.Identity:
    return workers.Identity(name, name, "simulated", ("default",), slots, DEFAULT_LEASE_SECONDS)


def work(database_url: str, broker_url: str, stop: Event) -> None:
    """Takes Celery's messages straight from Redis, and gives each the two real commits."""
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
                workers.beat(db, me, workers.Status.CONSUMING, int(beat_at))
        if not (messages := broker.rpop("default", 16)):
            time.sleep(0.005)
        for message in messages or ():
            instance_id, token = json.loads(base64.b64decode(json.loads(message)["body"]))[0]
            with database.connect() as db:
                claim = attempts.claim(
                    db, instance_id, token, claim=token, worker_id=me.id, worker=me.name
                )
            if claim:
                with database.transaction(ring=True) as db:
                    attempts.report(db, claim, SUCCESS)


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    postgres = psutil.Process(cluster.postgres.pid)
    parts = {
        "Coordinator": [psutil.Process(cluster.services["coordinator"].pid)],
        "Postgres": [postgres, *postgres.children()],
        "Redis": [psutil.Process(cluster.redis.pid)],
    }
    return {name: sum(sum(p.cpu_times()[:4]) for p in group) for name, group in parts.items()}


def throughput(cluster: Cluster) -> list[list[str]]:
    spec = dag(
        task("each", mapped_by="each"), expansions={"each": Fixed(WIDTH)}, max_active_tasks=WIDTH
    )
    with closing(Postgres(cluster.postgres.url)) as database, database.transaction() as db:
        install(db, spec)
    stop = multiprocessing.Event()
    arguments = (cluster.postgres.url, cluster.redis.url, stop)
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
    """The real heartbeat, on a few shared connections."""
    cluster.sql("DELETE FROM workers")
    database, broker = (
        Postgres(cluster.postgres.url, pool_size=8, prepare=True),
        address.connect(cluster.redis.url),
    )
    names, interval = [f"idle{n}" for n in range(FLEET)], beat_interval(DEFAULT_LEASE_SECONDS)
    stop = threading.Event()

    def beat_in_redis() -> None:
        while not stop.wait(interval):
            for name in names:
                broker.hset(BEATS_KEY, name, str(time.monotonic()))

    threading.Thread(target=beat_in_redis, daemon=True).start()
    for name in names:
        lease = Lease(DEFAULT_LEASE_SECONDS, lambda _: None)
        Heartbeat(
            database, identity(name, 8), lease, Holdings(), on_drain=stop.set, on_jobs=lambda: None
        ).start()
    before = cpu_seconds(cluster)
    time.sleep(seconds)
    shares = {name: (used - before[name]) / seconds for name, used in cpu_seconds(cluster).items()}
    stop.set()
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
    with fresh_cluster() as running:
        wait_for(running.health)
        print_table(
            ["", "Measured"], *connections(running), *throughput(running), *heartbeats(running)
        )
