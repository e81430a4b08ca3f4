"""How long recovery takes, with default settings.

python benchmarks/recovery.py
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from bench_cluster import fresh_cluster, print_table
from support.cluster import Cluster
from support.command import wait_for
from support.faults import frozen, stopped
from support.probe_bundle import ProbeBundle

OUTAGE_SECONDS = 20


def seconds_until(condition: Callable[[], object]) -> str:
    began = time.monotonic()
    wait_for(condition, seconds=120)
    return f"{time.monotonic() - began:.1f} s"


def leadership(cluster: Cluster) -> Iterator[list[str]]:
    def epoch() -> object:
        return cluster.sql("SELECT epoch FROM leader")

    standby = cluster.start_coordinator("standby")
    wait_for(lambda: "Standing by" in standby.output())
    first = epoch()
    with frozen(cluster.services["coordinator"].pid):
        yield [
            "The leader is frozen, until a standby leads",
            seconds_until(lambda: epoch() != first),
            "10 s",
        ]
    second = epoch()
    cluster.kill("standby")
    yield [
        "The leader is killed, until a standby leads",
        seconds_until(lambda: epoch() != second),
        "10 s",
    ]


def broker(cluster: Cluster, probe: ProbeBundle) -> Iterator[list[str]]:
    @contextmanager
    def flushed() -> Iterator[None]:
        with frozen(cluster.services["w1"].pid):  # so that there is a message to lose
            yield
            cluster.broker().flushall()

    faults: dict[str, tuple[Callable[[], AbstractContextManager[None]], int]] = {
        "flushed": (flushed, 1),
        f"away for {OUTAGE_SECONDS} s and empty": (lambda: stopped(cluster.redis), OUTAGE_SECONDS),
        f"frozen for {OUTAGE_SECONDS} s": (lambda: frozen(cluster.redis.pid), OUTAGE_SECONDS),
    }
    for name, (fault, seconds) in faults.items():
        with fault():
            runs = [cluster.trigger(probe.dag_id) for _ in range(3)]
            time.sleep(seconds)
        took = seconds_until(lambda runs=runs: all(run.show()["ended_at"] for run in runs))
        yield [f"Redis was {name}, until waiting runs end", took, "15 s"]


def worker(cluster: Cluster, probe: ProbeBundle) -> Iterator[list[str]]:
    probe.hold("only")
    run = cluster.trigger(probe.dag_id)
    probe.wait_for("start", run=run.run_id)
    os.kill(cluster.services["w1"].pid, signal.SIGKILL)
    took = seconds_until(lambda: run.show()["ended_at"])
    yield ["A worker is killed, until its attempt has failed", took, "40 s"]


if __name__ == "__main__":
    with fresh_cluster(workers={"w1": 8}) as running:
        running.wait_until_healthy()
        probe = ProbeBundle(running.folder / "probe")
        probe.start(running, 'with DAG(ID):\n    step("only")').wait()
        rows = [*leadership(running), *broker(running, probe), *worker(running, probe)]
    print_table(["", "Measured", "Target"], *rows)
