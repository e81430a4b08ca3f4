"""How cost grows with the work, the history, the number of DAGs and the number of workers.

python benchmarks/growth.py [NAME…]
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from bench_cluster import SLOTS, WORKLOADS, fresh_cluster, print_table, service_processes, time_runs
from support.cluster import Cluster
from support.command import CHECKOUT, clean_environment, wait_for, write

Rows = Iterator[tuple[str, str, str]]  # what, measured, target

HEADER = "import time\nfrom datetime import datetime\nfrom airflow.sdk import DAG, task\n"
MANY_DAGS = """
for n in range({count}):
    with DAG(f"{name}_{{n}}", schedule="{cron}", catchup={catchup}, is_paused_upon_creation=False,
             start_date=datetime.fromisoformat("{start}")):
        task(lambda: None, task_id="only")()
"""
HISTORY = """
WITH made AS (
    INSERT INTO runs (dag_id, run_id, dag_version_id, run_type, state, logical_date, interval_start,
        interval_end, run_after, conf, revision, queued_at, started_at, ended_at)
    SELECT dag_id, 'old_' || n, dag_version_id, 'manual', 'success', t, t, t, t, '{}', 0, t, t, t
    FROM dags, generate_series(1, CASE dag_id WHEN 'chain' THEN 20000 ELSE 100 END) n,
        LATERAL (SELECT now() - n * interval '1 hour' AS t) moment
    WHERE dag_id = 'chain' OR dag_id LIKE 'idle%'
    RETURNING id, dag_id, ended_at AS t
), tasks AS (
    INSERT INTO task_instances (run_pk, task_id, map_index, state, tries, max_tries, worker,
        queued_at, started_at, ended_at, reschedules, delay)
    SELECT id, CASE dag_id WHEN 'chain' THEN 'step_' || n ELSE 'only' END, -1, 'success', 1, 0,
        'old', t, t, t, 0, 0
    FROM made, generate_series(0, CASE dag_id WHEN 'chain' THEN 39 ELSE 0 END) n
    RETURNING id, ended_at AS t
), results AS (INSERT INTO xcoms SELECT id, 'return_value', '1', t FROM tasks)
INSERT INTO attempts SELECT id, 1, 'success', NULL, 'old', t, t, t FROM tasks
"""


def _per_task(cluster: Cluster, dag_id: str, repeats: int = 5) -> float:
    return median(
        seconds / tasks for seconds, tasks in (time_runs(cluster, dag_id) for _ in range(repeats))
    )


def _submit(cluster: Cluster, name: str, body: str) -> None:
    cluster.submit(write(cluster.folder / "files" / f"{name}.py", HEADER + body))


@contextmanager
def _with_workloads(**options: Any) -> Iterator[Cluster]:
    with fresh_cluster(workers={"worker": SLOTS}, **options) as cluster:
        cluster.wait_until_healthy()
        cluster.submit(WORKLOADS)
        yield cluster


def _ratio(large: Cluster, small: Cluster, dag_id: str, pairs: int) -> str:
    """They take turns, since a shared machine's speed drifts from minute to minute."""
    ratios = (_per_task(large, dag_id, 1) / _per_task(small, dag_id, 1) for _ in range(pairs))
    return f"x {median(ratios):.2f}"


def scale() -> Rows:
    with _with_workloads() as small, _with_workloads(BENCH_SCALE=10) as large:
        for name in ("chain", "fan", "mapped"):
            ratio = _ratio(large, small, name, pairs=5)
            yield f"`{name}` ten times as large: time per task", ratio, "x 1.3"


def wide() -> Rows:
    body = """
for size in (200, 50_000):
    with DAG(f"wide_{size}", max_active_tasks=64):
        numbers = task(lambda size: list(range(size)), task_id="numbers")(size)
        doubled = task(lambda n: 2 * n, task_id="double").expand(n=numbers)
        task(lambda values: sum(values), task_id="total")(doubled)
"""
    with fresh_cluster(workers={"worker": SLOTS}) as cluster:
        cluster.wait_until_healthy()
        _submit(cluster, "wide", body)
        small, large = _per_task(cluster, "wide_200", 7), _per_task(cluster, "wide_50000", 1)
    yield "50,000 mapped tasks against 200: time per task", f"x {large / small:.2f}", "x 1.3"


def history() -> Rows:
    with _with_workloads() as empty, _with_workloads() as cluster:
        tomorrow = (datetime.now(UTC) + timedelta(days=2)).date()
        _submit(
            cluster,
            "idle",
            MANY_DAGS.format(count=2000, name="idle", cron="@daily", catchup=False, start=tomorrow),
        )
        wait_for(lambda: cluster.sql("SELECT count(next_run_at) FROM dags") == [(2000,)])
        yield "Idle with 2,000 scheduled DAGs: share of a core", f"{_idle_share(cluster):.1%}", "2%"

        cluster.sql(HISTORY)
        cluster.sql("ANALYZE; CHECKPOINT")
        rows_before = _rows_read(cluster)
        ratio = _ratio(cluster, empty, "chain", pairs=11)
        rows = (_rows_read(cluster) - rows_before) / (11 * 40)
        yield "Rows of runs, tasks, attempts and XComs that a hop then reads", f"{rows:.0f}", ""
        yield "A hop, with a million task instances and 2,000 DAGs", ratio, "x 1.2"
        for page in ("/", "/dags/chain/grid", "/api/v1/dags", "/api/v1/dags/chain/runs"):
            seconds = median(
                _timed(lambda p=page: cluster.page(p).raise_for_status()) for _ in range(5)
            )
            yield f"`{page}`, with the same history", f"{1000 * seconds:.0f} ms", ""


def _rows_read(cluster: Cluster) -> float:
    """A plan that scanned one of the large tables would show here."""
    time.sleep(11)  # an idle session reports its counts within ten seconds
    ((rows,),) = cluster.sql(
        "SELECT sum(seq_tup_read + idx_tup_fetch)::float FROM pg_stat_user_tables"
        " WHERE relname IN ('runs', 'task_instances', 'attempts', 'xcoms')"
    )
    return float(rows)


def _idle_share(cluster: Cluster, seconds: int = 20) -> float:
    def used() -> float:
        stores = [psutil.Process(server.pid) for server in (cluster.postgres, cluster.redis)]
        every = [*service_processes(cluster), *stores, *stores[0].children()]
        return sum(sum(process.cpu_times()[:4]) for process in every)

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def burst() -> Rows:
    with fresh_cluster(workers={"worker": SLOTS}) as cluster:
        cluster.wait_until_healthy()
        due = (datetime.now(UTC) + timedelta(seconds=68)).replace(second=0, microsecond=0)
        cron = f"{due.minute} {due.hour} * * *"
        for part in range(50):
            body = MANY_DAGS.format(
                count=10, name=f"due{part}", cron=cron, catchup=True, start=due.replace(tzinfo=None)
            )
            write(cluster.folder / "files" / f"due{part}.py", HEADER + body)
        cluster.submit(cluster.folder / "files")
        time.sleep(max(0, (due - datetime.now(UTC)).total_seconds()) + 8)
        wait_for(lambda: cluster.sql("SELECT count(ended_at) FROM runs") == [(500,)])
        for table, what in (("runs", "run"), ("task_instances", "first task")):
            ((last,),) = cluster.sql(f"SELECT max(started_at) FROM {table}")
            yield (
                f"500 DAGs due at once: the last {what} starts after",
                f"{(last - due).total_seconds():.1f} s",
                "5 s",
            )


def pandas() -> Rows:
    """Needs the package registry."""
    body = """
import pandas
with DAG("frames"):
    tasks = [task(lambda: len(pandas.Series([1])), task_id=f"t{n}")() for n in range(40)]
    for first, second in zip(tasks, tasks[1:]):
        first >> second
"""
    with fresh_cluster(workers={"worker": SLOTS}) as cluster:
        cluster.wait_until_healthy()
        write(cluster.folder / "frames" / "requirements.txt", "pandas")
        cluster.submit(write(cluster.folder / "frames" / "frames.py", HEADER + body).parent)
        hop = _per_task(cluster, "frames")
        (python,) = cluster.folder.glob("homes/worker/cache/environments/*/bin/python")
        importing = min(
            _timed(lambda: subprocess.run([python, "-c", "import pandas"], check=True))
            for _ in range(3)
        )
    yield (
        "A hop in a file that imports pandas",
        f"{1000 * hop:.0f} ms",
        f"the import takes {1000 * importing:.0f} ms",
    )


def workers() -> Rows:
    body = """
for count in (1, 2, 4, 8):
    with DAG(f"sleep_{count}", max_active_tasks=1000):
        task(lambda n: time.sleep(1), task_id="sleep").expand(n=list(range(count * 8 * 10)))
    with DAG(f"warm_{count}", max_active_tasks=1000):
        task(lambda n: time.sleep(0.3), task_id="sleep").expand(n=list(range(count * 8 * 2)))
"""
    with fresh_cluster() as cluster:
        for count in (1, 2, 4, 8):
            cluster.with_workers(*(f"w{n}" for n in range(count // 2, count)), slots=SLOTS)
            if count == 1:
                _submit(cluster, "sleep", body)
            time_runs(cluster, f"warm_{count}")
            seconds, _ = time_runs(cluster, f"sleep_{count}")
            yield (
                f"{count} x 8 slots of one-second tasks: share of linear",
                f"{10 / seconds:.0%}",
                "90%",
            )


def commands() -> Rows:
    program = Path(sys.executable).with_name("orchestrator")
    with fresh_cluster(workers={"worker": 1}) as cluster:
        cluster.wait_until_healthy()
        environment = clean_environment(**cluster.cli.variables)
        for arguments, target in (
            (["--help"], "0.3 s"),
            (["dags", "list"], "0.3 s"),
            (["run", os.path.relpath(WORKLOADS, CHECKOUT), "--dag", "diamond"], "1.5 s"),
        ):

            def call(arguments: list[str] = arguments) -> None:
                subprocess.run(
                    [program, *arguments],
                    env=environment,
                    cwd=CHECKOUT,
                    capture_output=True,
                    check=True,
                )

            seconds = median(_timed(call) for _ in range(7))
            yield f"`orchestrator {' '.join(arguments)}`", f"{seconds:.2f} s", target


def _timed(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


if __name__ == "__main__":
    every = {f.__name__: f for f in (scale, wide, history, burst, pandas, workers, commands)}
    if not every.keys() >= set(sys.argv[1:]):
        sys.exit(f"{__doc__}\nThe names are: {', '.join(every)}.")
    print_table(["", "Measured", "Target"])
    for name in sys.argv[1:] or every:
        for row in every[name]():
            print(f"| {' | '.join(row)} |", flush=True)
