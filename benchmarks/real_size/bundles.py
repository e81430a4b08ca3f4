"""Large bundles that change a little: what that costs in CPU, in room, and in others' time."""

import base64
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from bench_cluster import fresh_cluster, service_processes
from real_size.rows import Row, measurement
from support.cluster import Cluster
from support.command import wait_for
from support.team_folder import TeamFolder

FILES = 1_000
RESUBMITS = 100
MEGABYTES = 20
TASKS = 200_000

ORDINARY = """
    from common import OWNER

    with DAG("ID_{name}", schedule="@daily", start_date=datetime(2026, 1, 1), tags=[{tag}],
             default_args={{"owner": OWNER, "retries": 2}}):
        @task
        def extract():
            return {name!r}

        load = BashOperator(task_id="load", bash_command="true")
        extract() >> load >> EmptyOperator(task_id="end")
"""


def cpu_seconds(cluster: Cluster) -> float:
    """Of the services and of Postgres, with all the processes that they have had."""
    postgres = psutil.Process(cluster.postgres.pid)
    total = 0.0
    for process in (*service_processes(cluster), postgres, *postgres.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def wait_until_idle(cluster: Cluster) -> None:
    busy = "SELECT 1 FROM jobs UNION ALL SELECT 1 FROM events LIMIT 1"
    while cluster.sql(busy):
        time.sleep(0.5)


def cost_of(cluster: Cluster, change: Callable[[], object]) -> float:
    before = cpu_seconds(cluster)
    change()
    wait_until_idle(cluster)
    time.sleep(1)  # for the coordinator to plan the DAGs that it has been told of
    return cpu_seconds(cluster) - before


def submit(folder: TeamFolder) -> None:
    submission = folder.upload("versions").json()
    wait_until_idle(folder.cluster)
    assert (seen := folder.loaded(submission))["state"] == "accepted", seen["errors"]


def new_folder(cluster: Cluster) -> TeamFolder:
    folder = TeamFolder(cluster.with_workers("worker"), cluster.folder / "code")
    folder.file("common.py", "OWNER = 'data'")
    return folder


@measurement
def one_change() -> Iterator[Row]:
    with fresh_cluster() as cluster:
        folder = new_folder(cluster)
        folder.dags(**{f"d{n}": ORDINARY.format(name=f"d{n}", tag="'a'") for n in range(FILES)})
        folder.dags(reader=ORDINARY.format(name="reader", tag="Variable.get('ID_tag', 'a')"))
        first = cost_of(cluster, lambda: submit(folder))
        folder.dags(d0=ORDINARY.format(name="d0", tag="'b'"))
        edit = cost_of(cluster, lambda: submit(folder))
        yield Row(f"One changed file of {FILES:,}, to the first submit: CPU s", first, edit, "0.1")
        variable = cost_of(cluster, lambda: folder.variables(ID_tag="b"))
        assert folder.dag("ID_d0")["tags"] == folder.dag("ID_reader")["tags"] == ["b"]
        yield Row("A Variable that one of them reads: CPU s", first, variable, "0.1")


def database_megabytes(cluster: Cluster) -> float:
    return float(cluster.sql("SELECT pg_database_size(current_database())")[0][0]) / 2**20


def megabytes_in(folder: Path) -> float:
    total = 0
    with suppress(OSError):  # the worker is deleting a part of it
        for path in folder.rglob("*"):
            total += path.lstat().st_blocks * 512
    return total / 2**20


@measurement
def resubmits() -> Iterator[Row]:
    with fresh_cluster() as cluster:
        folder, draw = new_folder(cluster), random.Random(0)
        for n in range(MEGABYTES):
            folder.file(f"data/{n}.txt", base64.encodebytes(draw.randbytes(775_000)).decode())
        cache = cluster.folder / "homes" / "worker" / "cache"

        def submit_and_run(number: int) -> None:
            body = f"with DAG('ID'):\n    task(lambda: {number}, task_id='say')()"
            folder.dags(only=body).submit()
            assert folder.results("ID") == {"say": number}

        empty = database_megabytes(cluster)
        submit_and_run(0)
        stored, unpacked, most = database_megabytes(cluster) - empty, megabytes_in(cache), 0.0
        for number in range(1, RESUBMITS + 1):
            submit_and_run(number)
            most = max(most, megabytes_in(cache))
        title = f"{RESUBMITS} resubmits of {MEGABYTES} MB, to one"
        yield Row(f"{title}: MB in the database", stored, database_megabytes(cluster) - empty, "2")
        time.sleep(5)
        yield Row(f"{title}: MB on a worker", unpacked, megabytes_in(cache), "2")
        yield Row(f"{title}: MB on a worker, the most seen on the way", unpacked, most, "")


@measurement
def write_beside_activation() -> Iterator[Row]:
    with fresh_cluster() as cluster:
        folder, waits, done = new_folder(cluster), [], threading.Event()
        body = """
            with DAG("ID_{}"):
                for n in range(2000):
                    EmptyOperator(task_id=f"t{{n}}")
        """
        folder.dags(**{f"d{n}": body.format(n) for n in range(TASKS // 2000)})
        folder.dags(reader=ORDINARY.format(name="reader", tag="Variable.get('ID_tag', 'a')"))

        def keep_writing() -> None:
            while not done.wait(0.1):
                start = time.monotonic()
                folder.variables(unrelated=str(start))
                waits.append(time.monotonic() - start)

        (writer := threading.Thread(target=keep_writing)).start()
        try:
            wait_for(lambda: len(waits) >= 50)
            alone = max(waits)
            submit(folder)
        finally:
            done.set()
            writer.join()
        title = f"A Variable is set while {TASKS:,} tasks are submitted: longest wait in s"
        yield Row(title, alone, max(waits), "No wait for a lock")
