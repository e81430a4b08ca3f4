"""The floor: the same numbers of bare Celery tasks, with no database and no process for each."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis
from celery import Celery

from orchestrator.standalone.servers.redis import StandaloneRedis

app = Celery("floor", broker=os.environ.get("FLOOR_BROKER"))
app.conf.update(task_ignore_result=True, worker_prefetch_multiplier=0)
app.set_default()


@app.task(name="hop")
def hop(left: int) -> None:
    if left > 1:
        hop.delay(left - 1)
    else:
        with app.pool.acquire(block=True) as broker:
            broker.default_channel.client.rpush("done", "")


def measure(slots: int, repeats: int) -> dict[str, list[float]]:
    """Seconds for 40 tasks in a row, and for 202 side by side."""
    with tempfile.TemporaryDirectory() as folder, StandaloneRedis(Path(folder) / "redis") as server:
        app.conf.broker_url = server.url
        options = [
            "--pool=threads",
            f"--concurrency={slots}",
            "--without-mingle",
            "--without-gossip",
        ]
        worker = subprocess.Popen(
            [sys.executable, "-m", "celery", "--app=floor", "worker", *options],
            cwd=Path(__file__).parent,
            env=os.environ | {"FLOOR_BROKER": server.url},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        client = redis.Redis.from_url(server.url, socket_timeout=60)

        def timed(lines: int, length: int) -> float:
            began = time.monotonic()
            for _ in range(lines):
                hop.delay(length)
            for _ in range(lines):
                client.blpop(["done"])
            return time.monotonic() - began

        try:
            timed(slots, 2)
            shapes = {"chain": (1, 40), "fan": (202, 1)}
            return {name: [timed(*shape) for _ in range(repeats)] for name, shape in shapes.items()}
        finally:
            worker.kill()
            worker.wait()
