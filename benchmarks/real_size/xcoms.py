"""How far the worker and the server grow while eight large XComs pass through them at once."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench_cluster import Cluster, fresh_cluster
from real_size.rows import Row, measurement
from support.command import wait_for

TASKS, MEGABYTES = 8, 40
DAGS = f"""
import os, time
from pathlib import Path
from airflow.sdk import DAG, task

def wait_for_the_others(ti):
    (folder := Path(FOLDER, ti.dag_id, ti.run_id)).mkdir(parents=True, exist_ok=True)
    (folder / str(ti.map_index)).touch()
    while len(os.listdir(folder)) < {TASKS}:
        time.sleep(0.005)

with DAG("push"):
    @task
    def make(number, ti=None, dag_run=None):
        size = {MEGABYTES} * 2**20
        if dag_run.conf["shape"] == "text":
            value = os.urandom(size // 2).hex()
        else:  # with quotes, which grow on the way
            value = [{{"name": os.urandom(8).hex()}}] * (size // 28)
        wait_for_the_others(ti)
        return value

    make.expand(number=list(range({TASKS})))

with DAG("pull"):
    @task
    def read(number, ti=None, dag_run=None):
        wait_for_the_others(ti)
        run = dag_run.conf["run"]
        assert ti.xcom_pull("make", dag_id="push", run_id=run, map_indexes=number)

    read.expand(number=list(range({TASKS})))
"""


def _megabytes(pid: int, figure: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(figure)) / 1024


@contextmanager
def growth(cluster: Cluster, at_rest: dict[str, float]) -> Iterator[dict[str, float]]:
    """After the block, the dict holds by how much each service's peak in it was above its rest."""
    grown: dict[str, float] = {}
    for name in at_rest:
        Path(f"/proc/{cluster.services[name].pid}/clear_refs").write_text("5")  # forgets the peak
    yield grown
    for name, size in at_rest.items():
        grown[name] = _megabytes(cluster.services[name].pid, "VmHWM") - size


def run_to_its_end(cluster: Cluster, dag_id: str, **conf: str) -> str:
    run = cluster.trigger(dag_id, conf)
    ended = "SELECT state FROM runs WHERE run_id = %s AND ended_at IS NOT NULL"
    assert wait_for(lambda: cluster.sql(ended, run.run_id), dag_id, 600) == [("success",)]
    return str(run.run_id)


@measurement
def large_xcoms() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, fresh_cluster() as cluster:
        (file := Path(folder, "large.py")).write_text(f"FOLDER = {folder!r}\n{DAGS}")
        cluster.with_workers("worker", slots=TASKS).submit(file)
        services = ("worker", "server")
        at_rest = {name: _megabytes(cluster.services[name].pid, "VmRSS") for name in services}
        for shape in ("text", "records"):
            with growth(cluster, at_rest) as pushing:
                run_id = run_to_its_end(cluster, "push", shape=shape)
            with growth(cluster, at_rest) as pulling:
                run_to_its_end(cluster, "pull", run=run_id)
            with growth(cluster, {"server": at_rest["server"]}) as showing:
                shown = cluster.request("GET", cluster.run("push", run_id).route, stream=True)
                assert sum(map(len, shown.iter_content(2**20))) > 0.99 * TASKS * MEGABYTES * 2**20
            steps = {"pushed": pushing, "pulled": pulling, "shown with their run": showing}
            for step, grown in steps.items():
                for name, size in grown.items():
                    title = f"Eight XComs of {shape} are {step}: their MB, and the {name}'s growth"
                    yield Row(title, TASKS * MEGABYTES, size, "At most 1.5")
