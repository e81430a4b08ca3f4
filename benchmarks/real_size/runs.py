"""What many runs, or one huge run, cost a small DAG beside them."""

import statistics
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta

import psycopg2
from bench_cluster import fresh_cluster
from real_size.rows import Row, measurement
from support.cluster import Cluster
from support.command import wait_for

BACKFILLED, TRIGGERED, DAGS_OF_A_TEAM = 5_000, 2_000, 100
MAPPED, DELETED = 100_000, 1_000_000
_SLOTS = 4
_HEAD = """
import time
from datetime import datetime
from airflow.sdk import DAG, task

@task
def nap(seconds):
    time.sleep(seconds)
"""


def submit(cluster: Cluster, name: str, body: str, team: str | None = None) -> None:
    """Submit a file in which `nap` is a task, as the admin or as a new team."""
    (folder := cluster.folder / "bundles" / name).mkdir(parents=True)
    (folder / f"{name}.py").write_text(_HEAD + textwrap.dedent(body))
    token = cluster.new_token(team, "operator", team=team) if team else cluster.token
    cluster.client(token)("submit", folder, "--name", name, "--airflow", 3)


class SmallDag:
    """A DAG of one task that does nothing, whose runs are timed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        submit(cluster, "small", "with DAG('small'):\n    nap(0)")
        self.seconds()

    def seconds(self) -> float:
        """From the request for a run to its end."""
        with closing(psycopg2.connect(self._cluster.postgres.url)) as db, db.cursor() as cursor:
            db.autocommit, began = True, time.monotonic()
            run = self._cluster.trigger("small")
            while True:
                cursor.execute(
                    "SELECT 1 FROM runs WHERE dag_id = %s AND run_id = %s AND ended_at IS NULL",
                    run.ids,
                )
                if not cursor.rowcount:
                    return time.monotonic() - began
                time.sleep(0.01)

    def longest_during(self, work: Callable[[], object]) -> tuple[float, float]:
        """Run it again and again during `work`. Return its longest time, and that of the work."""
        times = []
        with ThreadPoolExecutor(1) as thread:
            began, working = time.monotonic(), thread.submit(work)
            while not working.done():
                times.append(self.seconds())
            working.result()
        return max(times), time.monotonic() - began

    def longest_alone(self) -> float:
        return self.longest_during(lambda: time.sleep(3))[0]


def _turn_of_small(cluster: Cluster, small: SmallDag) -> float:
    """Which of the tasks that start once it is ready is the small DAG's: 1 for the first."""
    turns = []
    for _ in range(5):
        small.seconds()
        ((before,),) = cluster.sql(
            "SELECT count(*) FROM task_instances other, (SELECT r.started_at AS ready, t.started_at"
            " FROM runs r JOIN task_instances t ON run_pk = r.id WHERE dag_id = 'small'"
            " ORDER BY r.id DESC LIMIT 1) own"
            " WHERE other.started_at > own.ready AND other.started_at < own.started_at"
        )
        turns.append(before + 1)
    return float(statistics.median(turns))


def _count(cluster: Cluster, dag_id: str, state: str) -> int:
    query = "SELECT count(*) FROM runs WHERE dag_id = %s AND state = %s"
    return int(cluster.sql(query, dag_id, state)[0][0])


@measurement
def beside_many_runs() -> Iterator[Row]:
    body = """
        with DAG("many", schedule="@daily", start_date=datetime(2000, 1, 1), max_active_runs=5000):
            nap(0.5)
    """
    with fresh_cluster(workers={"w": _SLOTS}) as cluster:
        cluster.wait_until_healthy()
        small = SmallDag(cluster)
        submit(cluster, "many", body)
        turn, alone = _turn_of_small(cluster, small), small.longest_alone()
        last = date(2000, 1, 1) + timedelta(days=BACKFILLED - 1)
        dates = {"first": "2000-01-01", "last": str(last), "max_active_runs": 64}
        backfill_id = cluster.api("POST", "/dags/many/backfills", dates)[0]["backfill_id"]
        wait_for(lambda: _count(cluster, "many", "success"))
        title = "The turn of one task beside {} (1 is the next free slot)"
        beside = f"a backfill of {BACKFILLED:,} runs"
        yield Row(title.format(beside), turn, _turn_of_small(cluster, small), "1")

        def cancel() -> None:
            route = f"/backfills/{backfill_id}"
            cluster.api("POST", f"{route}/cancel")
            wait_for(lambda: cluster.api("GET", route)["state"] == "cancelled", seconds=600)

        wait, took = small.longest_during(cancel)
        yield Row("Longest run of another DAG while it is cancelled, s", alone, wait, "+1 s")
        yield Row("Cancelling it, beside that run alone, s", alone, took, "")
        for _ in range(TRIGGERED):
            cluster.trigger("many")
        wait_for(lambda: not _count(cluster, "many", "queued"))
        beside = f"{TRIGGERED:,} triggered runs"
        yield Row(title.format(beside), turn, _turn_of_small(cluster, small), "1")


@measurement
def teams_share_slots() -> Iterator[Row]:
    body = """
        for number in range({count}):
            with DAG(f"{team}_{{number}}", max_active_tasks=64):
                nap.expand(seconds=[0.2] * {tasks})
    """
    with fresh_cluster(workers={"w": _SLOTS}) as cluster:
        cluster.wait_until_healthy()
        for team, count, tasks in (("one", 1, 500), ("few", 1, 500), ("many", DAGS_OF_A_TEAM, 20)):
            submit(cluster, team, body.format(team=team, count=count, tasks=tasks), team)
        cluster.trigger("one_0")
        shares = []
        for team, count in (("few", 1), ("many", DAGS_OF_A_TEAM)):
            rivals = [cluster.trigger(f"{team}_{number}") for number in range(count)]
            time.sleep(8)
            ((share,),) = cluster.sql(
                "SELECT 100 * avg((dag_id = 'one_0')::int)::float FROM task_instances t"
                " JOIN runs r ON r.id = run_pk WHERE t.started_at > now() - interval '6 s'"
            )
            shares.append(share)
            rivals[0].command("cancel")
        title = f"A team's share of the slots beside one with {DAGS_OF_A_TEAM} DAGs, %"
        yield Row(title, shares[0], shares[1], "As beside one DAG")


@measurement
def alert_behind_slow_callbacks() -> Iterator[Row]:
    slow = """
        with DAG("slow", on_success_callback=lambda context: time.sleep(10)):
            nap(0)
    """
    with fresh_cluster(workers={"w": _SLOTS}) as cluster:
        cluster.wait_until_healthy()
        alert = cluster.folder / "alert"
        failing = f"""
            with DAG("fails", on_failure_callback=lambda context: open("{alert}", "w").close()):
                nap(-1)
        """
        submit(cluster, "slow", slow)
        submit(cluster, "fails", failing)

        def seconds_to_alert() -> float:
            alert.unlink(missing_ok=True)
            began = time.time()
            cluster.trigger("fails")
            wait_for(alert.exists, seconds=120)
            return alert.stat().st_mtime - began

        alone = statistics.median(seconds_to_alert() for _ in range(9))
        for run in [cluster.trigger("slow") for _ in range(12)]:
            run.wait()
        behind = statistics.median(seconds_to_alert() for _ in range(9))
        title = "A failure alert behind twelve 10 s callbacks of another bundle, s"
        yield Row(title, alone, behind, "At most 2 times")


@measurement
def beside_a_huge_run() -> Iterator[Row]:
    body = f"""
        @task
        def items():
            return [0.05] * {MAPPED}

        with DAG("huge"):
            nap.expand(seconds=items()) >> nap.override(task_id="last")(0)
    """
    with fresh_cluster(workers={"w": _SLOTS}) as cluster:
        cluster.wait_until_healthy()
        small = SmallDag(cluster)
        submit(cluster, "huge", body)
        alone, run = small.longest_alone(), cluster.run("huge", "only")

        def wait_for_tasks() -> None:
            """Until some that have started from now on have succeeded."""
            query = (
                "SELECT count(*) > 40 FROM attempts a JOIN task_instances t ON t.id = instance_id"
                " WHERE map_index >= 0 AND a.started_at > %s"
            )
            ((since,),) = cluster.sql("SELECT now()")
            while not cluster.sql(query, since)[0][0]:
                time.sleep(0.5)

        def command(action: str, **body: object) -> None:
            run.command(action, **body)
            wait_for(
                lambda: not cluster.sql("SELECT 1 FROM commands WHERE result IS NULL"), "", 300
            )

        def mark() -> None:
            command("mark", task="nap", state="success")
            run.wait(300)

        def delete() -> None:
            cluster.api("DELETE", "/../../airflow/api/v2/dags/huge/dagRuns/only")

        def fail_over() -> None:
            cluster.retire("coordinator")
            cluster.start_coordinator()
            wait_for(lambda: "Leading" in cluster.services["coordinator"].output())

        def row(what: str, *steps: Callable[[], object]) -> Row:
            wait, took = small.longest_during(lambda: [step() for step in steps])
            print(f"{what} took {took:.1f} s", file=sys.stderr)
            title = f"Longest run of another DAG while {MAPPED:,} mapped tasks are {what}, s"
            return Row(title, alone, wait, "+1 s")

        yield row("expanded", lambda: cluster.trigger("huge", run_id="only"), wait_for_tasks)
        yield row("cancelled", lambda: command("cancel"))
        yield row("rerun", lambda: command("clear"), wait_for_tasks)
        fail_over()
        yield row("loaded by a new leader", wait_for_tasks)
        yield row("marked", mark)
        yield row("deleted", delete)
        assert cluster.sql("SELECT epoch FROM leader") == [(2,)], "a leader was deposed"


@measurement
def deleting_a_long_history() -> Iterator[Row]:
    with fresh_cluster(workers={"w": _SLOTS}) as cluster:
        cluster.wait_until_healthy()
        small = SmallDag(cluster)
        submit(cluster, "old", "with DAG('old'):\n    nap(0)")
        for _ in range(DELETED // MAPPED):
            cluster.trigger("old").wait()
        cluster.sql(
            "INSERT INTO task_instances (run_pk, task_id, map_index, state, tries, max_tries,"
            " reschedules, delay) SELECT id, 'mapped', n, 'success', 1, 0, 0, 0"
            " FROM runs, generate_series(1, %s) n WHERE dag_id = 'old'",
            MAPPED,
        )
        alone = small.longest_alone()
        wait, took = small.longest_during(lambda: cluster.cli("dags", "delete", "old", "--yes"))
        print(f"deleting took {took:.1f} s", file=sys.stderr)
        title = f"Longest run of another DAG during `dags delete` of {DELETED:,} instances, s"
        yield Row(title, alone, wait, "+1 s")
