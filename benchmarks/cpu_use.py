"""The CPU time that the parts of a cluster have used."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from bench_cluster import Cluster


def _seconds(process: psutil.Process) -> float:
    """With the children that have ended."""
    with suppress(psutil.NoSuchProcess):
        return float(sum(process.cpu_times()[:4]))
    return 0


def _so_far(cluster: Cluster) -> dict[str, float]:
    postgres = psutil.Process(cluster.postgres.pid)
    parts = {
        "coordinator": [psutil.Process(cluster.services["coordinator"].pid)],
        "server": [psutil.Process(cluster.services["server"].pid)],
        "Postgres": [*postgres.children(), postgres],
        "Redis": [psutil.Process(cluster.redis.pid)],
    }
    return {name: sum(map(_seconds, group)) for name, group in parts.items()}


@contextmanager
def cpu_seconds(cluster: Cluster) -> Iterator[dict[str, float]]:
    """After the block, the dict holds what each part has used in it."""
    before, used = _so_far(cluster), {}
    yield used
    used.update({name: seconds - before[name] for name, seconds in _so_far(cluster).items()})
