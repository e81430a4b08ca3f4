"""Adopts long histories from a real Airflow, and fails if memory grows with them.

    python tests/peer/takeover_size.py AIRFLOW_ENVIRONMENT

The histories are written straight into Airflow's database, as copies of one real run. One task
instance in a hundred has an XCom.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from live_airflow import USER, LiveAirflow
from support.cluster import Cluster
from support.command import wait_for, write

# By DAG: how many runs, and how many task instances each has.
SIZES = {"small": (100, 100), "long": (1_000, 100), "wide": (1, 100_000)}
MOST_GROWTH = 1.25
CODE = f"""
    from airflow import DAG
    from airflow.decorators import task

    for dag_id in {[*SIZES]}:
        with DAG(dag_id, schedule=None):
            task(lambda x: x, task_id="each").expand(x=[1])
"""


def multiply(airflow, table, where, count, **changes):
    """Insert `count` copies of some rows. The changes are SQL, in which `n` numbers the copies."""
    query = "SELECT column_name FROM information_schema.columns WHERE table_name = %s"
    names = [name for (name,) in airflow.sql(query, table)]
    columns = {name: changes.get(name, f't."{name}"') for name in names}
    airflow.sql(
        f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} "
        f"FROM {table} t, generate_series(1, {count}) n WHERE {where}"
    )


def make_history(airflow, dag_id, runs, width):
    airflow.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})
    body = {"dag_run_id": "0", "logical_date": "2020-01-01T00:00:00Z"}
    airflow.call("POST", f"/dags/{dag_id}/dagRuns", body)
    route = f"/dags/{dag_id}/dagRuns/0"
    wait_for(lambda: airflow.call("GET", route)["state"] == "success", "a run", 300)
    first, uuid = f"dag_id = '{dag_id}' AND run_id = '0'", "gen_random_uuid()"
    multiply(airflow, "task_instance", first, width - 1, map_index="n", id=uuid)
    multiply(airflow, "xcom", first, width // 100 - 1, map_index="n * 100")
    date = "timestamptz '2020-01-01 Z' + n * interval '1 hour'"
    dates = dict.fromkeys(("execution_date", "logical_date", "run_after"), date)
    pk = "nextval('dag_run_id_seq')"
    multiply(airflow, "dag_run", first, runs - 1, id=pk, run_id="n::text", **dates)
    multiply(airflow, "task_instance", first, runs - 1, run_id="n::text", id=uuid)
    pk = f"(SELECT id FROM dag_run WHERE dag_id = '{dag_id}' AND run_id = n::text)"
    multiply(airflow, "xcom", first, runs - 1, run_id="n::text", dag_run_id=pk)
    airflow.sql("UPDATE task_instance SET updated_at = '2020-01-01'; ANALYZE")


def adopt(airflow, cluster, dag_id):
    """Returns the seconds that it took, and the most memory that the command and the server had."""
    cli = cluster.cli.given(AIRFLOW_API_USER=USER, AIRFLOW_API_PASSWORD=airflow.password)
    began = time.monotonic()
    arguments = ("airflow", "adopt", "--url", airflow.url, dag_id, "--yes")
    command = cli.start(*arguments, stderr=subprocess.STDOUT)
    watched = [psutil.Process(pid) for pid in (command.pid, cluster.services["server"].pid)]
    peaks = [0, 0]
    while command.poll() is None:
        with suppress(psutil.Error):
            peaks = [
                max(peak, each.memory_info().rss) for peak, each in zip(peaks, watched, strict=True)
            ]
        time.sleep(0.1)
    assert command.returncode == 0, command.communicate()[0]
    return time.monotonic() - began, peaks


def main(environment):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        dags = write(Path(folder, "dags", "sizes.py"), CODE).parent
        with LiveAirflow(environment, dags) as airflow, Cluster(Path(folder, "ours")) as cluster:
            cluster.with_workers("w1").submit(dags)
            airflow.wait_for_dags(*SIZES)
            found = {}
            for dag_id, (runs, width) in SIZES.items():
                make_history(airflow, dag_id, runs, width)
                seconds, found[dag_id] = adopt(airflow, cluster, dag_id)
                (counts,) = cluster.sql(
                    "SELECT count(*), count(x.key) FROM runs r "
                    "JOIN task_instances t ON run_pk = r.id "
                    "LEFT JOIN xcoms x ON instance_id = t.id "
                    "WHERE dag_id = %s AND r.reason IS NULL",
                    dag_id,
                )
                assert counts == (runs * width, runs * width // 100), counts
                command, server = (peak >> 20 for peak in found[dag_id])
                print(
                    f"{runs:,} runs of {width:,} task instances: {seconds:.0f} s, "
                    f"{command} MB for the command and {server} MB for the server",
                    flush=True,
                )
    for peaks in found.values():
        assert all(a < MOST_GROWTH * b for a, b in zip(peaks, found["small"], strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
