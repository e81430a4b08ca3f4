"""Many files and versions that import pandas, against one. Needs the package registry."""

import time
from collections.abc import Iterator
from contextlib import suppress

import psutil
from bench_cluster import SLOTS, fresh_cluster
from real_size.rows import Row, measurement
from support.cluster import Cluster
from support.command import write

TASKS_A_RUN = 20
# Each file imports one of these beside pandas, before it or after.
OTHERS = """
    cmd code colorsys configparser csv dbm filecmp fileinput fractions ftplib getopt getpass
    html.parser imaplib mailbox mimetypes netrc optparse plistlib poplib sched shelve smtplib
    sqlite3 statistics timeit tomllib wave webbrowser xml.dom.minidom
    attr cachetools click colorama idna more_itertools simplejson tabulate toolz yaml
""".split()  # noqa: SIM905
REQUIREMENTS = (
    "pandas attrs cachetools click colorama idna more-itertools simplejson tabulate toolz pyyaml"
)
FILE = """
import {first}
import {second}
from airflow.sdk import DAG, task

with DAG("{dag_id}", max_active_runs=100):
    for n in range({tasks}):
        task(lambda: len(pandas.Series([{edit}])), task_id=f"t{{n}}")()
"""


@measurement
def imports() -> Iterator[Row]:
    one, files, versions = _cost(1, 1), _cost(len(OTHERS), 1), _cost(1, len(OTHERS))
    for title, many in (("40 files with different imports", files), ("40 versions", versions)):
        yield Row(f"{title}: the worker's CPU, ms a task", one[0], many[0], "1.2")
        yield Row(f"{title}: the worker's memory at its peak, MB", one[1], many[1], "2")


def _cost(files: int, versions: int) -> tuple[float, float]:
    """CPU a task and peak memory, for 40 runs that are spread over so many files and versions."""
    with fresh_cluster(workers={"worker": SLOTS}) as cluster:
        cluster.wait_until_healthy()
        # The runs wait for a pool, so that loading is not counted, and each keeps its version.
        cluster.cli("pools", "set", "default_pool", 0)
        for version in range(versions):
            _submit(cluster, files, version)
            for n in range(len(OTHERS) // versions):
                cluster.trigger(f"frames_{n % files}")
        worker = psutil.Process(cluster.services["worker"].pid)
        before, peak = _cpu_seconds(worker), 0.0
        cluster.cli("pools", "set", "default_pool", 128)
        while cluster.sql("SELECT 1 FROM runs WHERE ended_at IS NULL LIMIT 1"):
            peak = max(peak, _megabytes(worker))
            time.sleep(0.5)
        used = _cpu_seconds(worker) - before
        tasks = len(OTHERS) * TASKS_A_RUN
        done = "SELECT count(DISTINCT dag_version_id), count(*) FROM runs"
        done += " JOIN task_instances t ON run_pk = runs.id WHERE t.state = 'success'"
        assert cluster.sql(done) == [(files * versions, tasks)]
        return 1000 * used / tasks, peak


def _submit(cluster: Cluster, files: int, version: int) -> None:
    folder = cluster.folder / "frames"
    write(folder / "requirements.txt", "\n".join(REQUIREMENTS.split()))
    for n, other in enumerate(OTHERS[:files]):
        first, second = (other, "pandas") if n % 2 else ("pandas", other)
        fields = {"dag_id": f"frames_{n}", "tasks": TASKS_A_RUN, "edit": version}
        write(folder / f"frames_{n}.py", FILE.format(first=first, second=second, **fields))
    cluster.cli("submit", folder)


def _cpu_seconds(worker: psutil.Process) -> float:
    return sum(sum(times[:4]) for times in _of_each(worker, "cpu_times"))


def _megabytes(worker: psutil.Process) -> float:
    return sum(memory.pss for memory in _of_each(worker, "memory_full_info")) / 2**20


def _of_each(worker: psutil.Process, reading: str) -> Iterator:
    for process in (worker, *worker.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            yield getattr(process, reading)()
