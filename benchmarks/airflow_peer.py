#!/usr/bin/env python3
"""Run the benchmark workloads on Apache Airflow 3 with CeleryExecutor; print JSON.

    python -m venv PEER
    PEER/bin/pip install 'apache-airflow[celery,postgres,redis]==3.3.2' psycopg2-binary asyncpg
    PEER/bin/python airflow_peer.py [--tuned] [chain fan mapped diamond ordinary]

Starts its own Postgres and Redis on loopback (their programs must be on PATH) and stops
everything when done. A workload's time runs from the first run's queued_at to the last
run's end_date. `diamond` is 20 runs triggered together.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import psycopg2

SLOTS = 8
RUNS = {"chain": 1, "fan": 1, "mapped": 1, "diamond": 20, "ordinary": 1}
TUNED = {
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.05",
    "AIRFLOW__SCHEDULER__MAX_TIS_PER_QUERY": "64",
    "AIRFLOW__CORE__PARALLELISM": "64",
    "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(what: str, check, seconds: float = 180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(psycopg2.Error, httpx.HTTPError):
            if result := check():
                return result
        time.sleep(0.5)
    sys.exit(f"gave up waiting for {what}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuned", action="store_true", help="shorten Airflow's polling")
    parser.add_argument("workloads", nargs="*", default=list(RUNS))
    args = parser.parse_args()

    home = Path(tempfile.mkdtemp(prefix="airflow-peer-"))
    home.chmod(0o777)
    pg_port, redis_port, api_port = free_port(), free_port(), free_port()
    dsn = f"postgres@127.0.0.1:{pg_port}/postgres"
    api = f"http://127.0.0.1:{api_port}"
    bin_dir = Path(sys.executable).parent
    env = os.environ | {
        "PATH": f"{bin_dir}:{os.environ['PATH']}",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).resolve().parent / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{api}/execution/",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(api_port),
        "AIRFLOW__API_AUTH__JWT_SECRET": os.urandom(32).hex(),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{dsn}",
        "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{redis_port}/0",
        "AIRFLOW__CELERY__RESULT_BACKEND": f"db+postgresql+psycopg2://{dsn}",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(Path(sys.prefix) / "pycache"),
        **(TUNED if args.tuned else {}),
    }
    as_postgres = {"user": "nobody"} if os.geteuid() == 0 else {}
    started: list[subprocess.Popen] = []

    def start(name: str, *command: str, **options) -> subprocess.Popen:
        log = (home / f"{name}.log").open("w")
        started.append(
            subprocess.Popen(
                command,
                env=env,
                cwd=home,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        )
        return started[-1]

    def query(sql: str, *values):
        with contextlib.closing(psycopg2.connect(f"postgresql://{dsn}")) as db, db.cursor() as rows:
            rows.execute(sql, values)
            return rows.fetchone()

    def memory_mb(processes: list[subprocess.Popen]) -> int:
        total = 0
        for root in (psutil.Process(p.pid) for p in processes):
            for process in [root, *root.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    total += process.memory_full_info().pss
        return total >> 20

    def run(dag_id: str, label: str, count: int) -> dict:
        for i in range(count):
            body = {"dag_run_id": f"{label}_{i}", "logical_date": None}
            client.post(f"/api/v2/dags/{dag_id}/dagRuns", json=body).raise_for_status()
        mine = ("dag_id = %s and run_id like %s", dag_id, f"{label}%")
        open_runs = f"select count(*) from dag_run where {mine[0]} and end_date is null"
        wait_for(dag_id, lambda: query(open_runs, *mine[1:]) == (0,), 1500)
        (seconds,) = query(
            "select extract(epoch from max(end_date) - min(queued_at))::float"
            f" from dag_run where {mine[0]}",
            *mine[1:],
        )
        tasks, good = query(
            "select count(*), count(*) filter (where state = 'success')"
            f" from task_instance where {mine[0]}",
            *mine[1:],
        )
        return {"seconds": round(seconds, 2), "tasks": tasks, "succeeded": good}

    try:
        pg_bin = (
            Path(shutil.which("postgres") or sys.exit("postgres is not on PATH")).resolve().parent
        )
        start(
            "initdb",
            f"{pg_bin}/initdb",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "pg",
            **as_postgres,
        ).wait()
        start(
            "postgres",
            f"{pg_bin}/postgres",
            "-D",
            "pg",
            "-p",
            str(pg_port),
            "-h",
            "127.0.0.1",
            "-k",
            "",
            **as_postgres,
        )
        start(
            "redis", "redis-server", "--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""
        )
        wait_for("Postgres", lambda: query("select 1"))
        boot = time.monotonic()
        if start("migrate", "airflow", "db", "migrate").wait():
            sys.exit((home / "migrate.log").read_text()[-2000:])
        airflow = [
            start("api", "airflow", "api-server"),
            start("processor", "airflow", "dag-processor"),
            start("scheduler", "airflow", "scheduler", "--skip-serve-logs"),
            start("worker", "airflow", "celery", "worker", "--skip-serve-logs", "-c", str(SLOTS)),
        ]
        token = wait_for("the API", lambda: httpx.get(f"{api}/auth/token").json()["access_token"])
        client = httpx.Client(
            base_url=api, headers={"Authorization": f"Bearer {token}"}, timeout=60
        )
        variable = {"key": "warehouse", "value": "staging"}
        client.post("/api/v2/variables", json=variable).raise_for_status()
        wait_for("the DAGs", lambda: query("select count(*) from serialized_dag") >= (len(RUNS),))
        run("diamond", "warmup", 1)
        result = {
            "boot_and_first_run_s": round(time.monotonic() - boot, 1),
            "idle_mb": memory_mb(airflow),
        }
        for name in args.workloads:
            result[name] = run(name, "bench", RUNS[name])
            print(name, result[name], file=sys.stderr)
        print(json.dumps(result))
    finally:
        for process in reversed(started):
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        child.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if not os.environ.get("KEEP_LOGS"):
            shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    main()
