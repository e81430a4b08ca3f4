"""Our cluster, as the benchmarks use it. It is the one that the tests start."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
import psycopg2
from support.cluster import Cluster

WORKLOADS = Path(__file__).with_name("dags") / "workloads.py"
ORDINARY = WORKLOADS.with_name("ordinary")
SLOTS = 8
RUNS = {"chain": 1, "fan": 1, "mapped": 1, "diamond": 20}


@contextmanager
def fresh_cluster(**options: Any) -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        Cluster(Path(folder) / "cluster", **options) as cluster,
    ):
        yield cluster


def time_runs(cluster: Cluster, dag_id: str, count: int = 1) -> tuple[float, int]:
    """Seconds from the first run's queued_at to the last one's end, and how many tasks ran."""
    run_ids = [cluster.trigger(dag_id).run_id for _ in range(count)]
    ours = ("dag_id = %s AND run_id = ANY(%s)", (dag_id, run_ids))
    with closing(psycopg2.connect(cluster.postgres.url)) as db, db.cursor() as cursor:
        db.autocommit = True
        while True:
            cursor.execute(f"SELECT 1 FROM runs WHERE {ours[0]} AND ended_at IS NULL", ours[1])
            if not cursor.rowcount:
                break
            time.sleep(0.1)
        cursor.execute(
            "SELECT extract(epoch FROM max(runs.ended_at) - min(runs.queued_at))::float, count(*),"
            " bool_and(t.state = 'success' AND tries = 1)"
            f" FROM runs JOIN task_instances t ON run_pk = runs.id WHERE {ours[0]}",
            ours[1],
        )
        seconds, tasks, all_well = cursor.fetchone()
    if not all_well:
        sys.exit(f"Not every task of {dag_id} succeeded at its first try.")
    return seconds, tasks


def service_processes(cluster: Cluster) -> list[psutil.Process]:
    roots = [psutil.Process(service.pid) for service in cluster.services.values()]
    return [process for root in roots for process in (root, *root.children(recursive=True))]


def megabytes(cluster: Cluster) -> float:
    total = 0
    for process in service_processes(cluster):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


def spread(values: Sequence[float]) -> str:
    """The median, and the range."""
    middle = statistics.median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 3 else 2
    shown = [f"{value:,.{digits}f}" for value in (middle, min(values), max(values))]
    return shown[0] if len(values) == 1 else "{} ({} to {})".format(*shown)


def print_table(*rows: Sequence[str]) -> None:
    """In Markdown. The first row holds the headings."""
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |", flush=True)
