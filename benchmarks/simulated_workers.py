"""What one coordinator, one server and Postgres sustain, with 1,000 workers that start no process.

python benchmarks/simulated_workers.py [--workers N] [--rounds N] [--tasks N]
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psutil
import simulated_fleet
from bench_cluster import Cluster, fresh_cluster, print_table, spread
from cpu_use import cpu_seconds
from support.command import wait_for
from support.specs import dag, task
from support.stored import install

from orchestrator.core.spec.mapping import Fixed
from orchestrator.protocol.cluster.heartbeats import Greet, worker_id_suffix
from orchestrator.store.db.postgres import Postgres
from workers.gateway.client import GatewayClient

RUNS = 2  # in a round
IDLE_SECONDS = 5
FLEET = "the simulated workers"
Figures = Iterator[tuple[str, float]]


@contextmanager
def fleet_of(cluster: Cluster, size: int) -> Iterator[psutil.Process]:
    (greeting,) = GatewayClient(cluster.url, cluster.worker_token).send([Greet()])
    suffix, stop = worker_id_suffix(greeting.token_id), multiprocessing.Event()
    addresses = simulated_fleet.Addresses(
        cluster.port, cluster.redis.url, cluster.worker_token, suffix
    )
    process = multiprocessing.Process(target=simulated_fleet.run, args=(size, addresses, stop))
    process.start()
    try:
        wait_for(lambda: cluster.sql("SELECT count(*) FROM workers WHERE beats > 0") == [(size,)])
        yield psutil.Process(process.pid)
    finally:
        stop.set()
        process.join()


def at_rest(cluster: Cluster) -> Figures:
    with cpu_seconds(cluster) as used:
        time.sleep(IDLE_SECONDS)
    for name, seconds in used.items():
        yield f"Only beating, % of a core: {name}", 100 * seconds / IDLE_SECONDS


def at_work(cluster: Cluster, fleet: psutil.Process) -> Figures:
    before = sum(fleet.cpu_times()[:2])
    with cpu_seconds(cluster) as used:
        run_ids = [cluster.trigger("test").run_id for _ in range(RUNS)]
        while cluster.sql("SELECT 1 FROM runs WHERE ended_at IS NULL"):
            if fleet.status() == psutil.STATUS_ZOMBIE:
                sys.exit("The simulated workers have failed.")
            time.sleep(0.5)
    used[FLEET] = sum(fleet.cpu_times()[:2]) - before
    ((elapsed, tasks, all_well),) = cluster.sql(
        "SELECT max(runs.ended_at) - min(runs.queued_at), count(*),"
        " bool_and(t.state = 'success' AND tries = 1)"
        " FROM runs JOIN task_instances t ON run_pk = runs.id WHERE run_id = ANY(%s)",
        run_ids,
    )
    if not all_well:
        sys.exit("Not every task succeeded at its first try.")
    yield "Tasks a second, with all of this on one machine", tasks / elapsed.total_seconds()
    for name, seconds in used.items():
        yield f"CPU ms a task, beats included: {name}", 1000 * seconds / tasks


def connections_to_redis(cluster: Cluster) -> Figures:
    def count() -> int:
        time.sleep(3)
        with cluster.broker() as broker:
            return len(broker.client_list())

    before = count()
    cluster.with_workers("real", slots=8, queues="other")
    yield "Connections to Redis of one real worker", count() - before
    cluster.retire("real")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tasks", type=int, default=30_000, help="in each round")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    width = options.tasks // RUNS
    figures: dict[str, list[float]] = defaultdict(list)
    each = task("each", mapped_by="each")
    spec = dag(each, expansions={"each": Fixed(width)}, max_active_tasks=options.tasks)
    with fresh_cluster() as cluster:
        with closing(Postgres(cluster.postgres.url)) as database, database.transaction() as db:
            install(db, spec)
        figures.update((title, [value]) for title, value in connections_to_redis(cluster))
        with fleet_of(cluster, options.workers) as fleet:
            for _ in range(options.rounds):
                for title, value in (*at_rest(cluster), *at_work(cluster, fleet)):
                    figures[title].append(value)
    heading = [f"With {options.workers:,} workers", "Median (range)"]
    print_table(heading, *([title, spread(values)] for title, values in figures.items()))


if __name__ == "__main__":
    main()
