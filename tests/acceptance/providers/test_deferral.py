"""Deferred tasks hold no slot, and their triggers outlive workers."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from support.command import states, wait_for
from support.probe_bundle import wait_until_dead

HEADER = "from waiting import Waiter, WaitingSensor\n"


@pytest.fixture
def probe(probe):
    shutil.copy(Path(__file__).parent / "dag_files" / "waiting.py", probe.bundle)
    return probe


def dag(*tasks):
    return HEADER + "with DAG(ID):\n" + "".join(f"    {task}\n" for task in tasks)


def result(name):
    return [{"opened": name}, 2, "kept"]


def test_each_way_that_a_trigger_ends_reaches_its_task(orchestrator, probe):
    probe.hold("late", "late_sensor", "soft", "overtime", "catch")
    file = probe.write(
        dag(
            'Waiter(task_id="fires")',
            *(f'Waiter(task_id="{h}", how="{h}")' for h in ("nothing", "succeed", "skip", "group")),
            'Waiter(task_id="catch", how="catch", seconds=2)',
            'Waiter(task_id="raise", how="raise", **AGAIN)',
            'Waiter(task_id="late", seconds=0.2)',
            'WaitingSensor(task_id="late_sensor", seconds=0.2, **AGAIN)',
            'WaitingSensor(task_id="soft", seconds=0.2, soft_fail=True)',
            'Waiter(task_id="overtime", execution_timeout=timedelta(seconds=12))',
        )
    )
    tasks = orchestrator.run(file)["tasks"]
    assert {name: (task["state"], task["tries"]) for name, task in tasks.items()} == {
        "fires": ("success", 1),
        "nothing": ("failed", 1),
        "succeed": ("success", 1),
        "skip": ("skipped", 1),
        "raise": ("failed", 2),
        "group": ("failed", 1),
        "catch": ("failed", 1),
        "late": ("failed", 1),
        "late_sensor": ("failed", 1),
        "soft": ("skipped", 1),
        "overtime": ("failed", 1),
    }
    assert tasks["fires"]["return_value"] == result("fires")
    assert tasks["succeed"]["return_value"] == "from the trigger"
    assert "the gate is rusty" in tasks["raise"]["reason"]
    assert "did not fire in time" in tasks["late"]["reason"]
    assert "did not fire in time" in tasks["catch"]["reason"]
    assert "ExceptionGroup" in tasks["group"]["reason"]
    assert "execution_timeout" in tasks["overtime"]["reason"]
    assert [entry["name"] for entry in probe.journal("task_killed")] == ["overtime"]
    assert probe.journal("cleanup", name="overtime") and not probe.journal("on_kill")


def test_a_trigger_from_the_dag_file_itself_and_a_built_in_one_work(orchestrator, probe):
    file = probe.write("""
        from airflow.sdk import BaseOperator
        from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
        from airflow.triggers.base import BaseTrigger, TriggerEvent

        class Local(BaseTrigger):
            def serialize(self):
                return f"{__name__}.Local", {}

            async def run(self):
                yield TriggerEvent("local")

        class Twice(BaseOperator):
            def execute(self, context):
                self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=0.1)), method_name="again")

            def again(self, context, event):
                self.defer(trigger=Local(), method_name="end", kwargs={"moment": event})

            def end(self, context, event, moment):
                return [event, moment <= datetime.now(timezone.utc)]

        with DAG(ID):
            Twice(task_id="twice")
    """)
    assert orchestrator.run(file)["tasks"]["twice"]["return_value"] == ["local", True]
    alone = orchestrator("tasks", "test", probe.dag_id, "twice", "--dags", file, "--json")
    assert alone.json["return_value"] == ["local", True]


def test_a_trigger_reads_secrets_that_neither_log_nor_database_shows(cluster, probe):
    cluster.cli("connections", "add", "vault", "--conn-uri", "x://u:stored-word@h")
    cluster.cli("connections", "add", "passed", "--conn-uri", "x://u:passed-word@h")
    cluster.cli("variables", "set", "at", "the east gate")
    probe.hold("wait")
    run = probe.start(cluster, dag('Waiter(task_id="wait", conn_id="passed")'))
    wait_for(lambda: "Using *** and *** at the east gate" in run.log("wait"))
    assert run.wait_for("wait", state="deferred")["reason"] == "it waits for Gate"
    assert "passed-word" not in str(cluster.sql("SELECT * FROM triggers"))
    probe.release()
    assert run.wait()["tasks"]["wait"]["return_value"] == result("wait")
    assert "Back with ***" in run.log("wait")


def test_clearing_or_cancelling_stops_the_trigger_with_on_kill(cluster, probe):
    probe.hold("wait")
    run = probe.start(cluster, dag('Waiter(task_id="wait")'))
    probe.wait_for("watching")
    cluster.cli("tasks", "clear", *run.ids, "wait", "--yes")
    probe.wait_for("watching", 2)
    assert run.wait_for("wait", state="deferred")["tries"] == 2
    run.command("cancel")
    probe.wait_for("cleanup", 2)
    assert len(probe.journal("on_kill")) == 2
    assert states(run.wait()) == {"wait": "failed"}


def test_a_trigger_that_blocks_or_crashes_harms_no_other(orchestrator, probe):
    hows = {"block": "block", "calm": "wait", "crash": "crash", "steady": "wait"}
    probe.hold(*hows)
    file = probe.write(dag(*(f'Waiter(task_id="{n}", how="{how}")' for n, how in hows.items())))
    running = orchestrator.start("run", file, "--json", "--quiet")
    probe.wait_for("watching", name="block")
    probe.release("calm")
    probe.wait_for("resumed", name="calm")
    first = probe.wait_for("watching", name="steady")[0]["pid"]
    probe.release("crash")
    wait_until_dead(first)
    probe.release()
    tasks = json.loads(running.communicate()[0])["tasks"]
    assert "exited with code 7" in tasks.pop("crash")["reason"]
    assert {(task["state"], task["tries"]) for task in tasks.values()} == {("success", 1)}


def test_a_trigger_that_never_yields_still_times_out(orchestrator, probe):
    probe.hold("stuck")
    run = orchestrator.run(probe.write(dag('Waiter(task_id="stuck", how="block", seconds=1)')))
    assert "did not fire in time" in run["tasks"]["stuck"]["reason"]


def test_a_trigger_moves_on_when_its_worker_dies_or_drains(new_cluster, probe):
    cluster = new_cluster(lease=3).with_workers("first")
    probe.hold("wait")
    run = probe.start(cluster, dag('Waiter(task_id="wait", how="catch")'))
    (watching,) = probe.wait_for("watching")
    cluster.with_workers("second").kill("first")
    wait_until_dead(watching["pid"])
    probe.wait_for("watching", 2)
    cluster.with_workers("third").signal("second", signal.SIGTERM)
    probe.wait_for("watching", 3)
    wait_for(lambda: cluster.services["second"].exit_code == 0)
    probe.release()
    task = run.wait()["tasks"]["wait"]
    assert (task["return_value"], task["tries"], task["worker"]) == (result("wait"), 1, "third")
    assert not probe.journal("on_kill")


@pytest.mark.long
def test_a_thousand_deferred_tasks_take_no_slots(cluster, probe):
    probe.hold("many")
    many = 'Waiter.partial(task_id="many", how="many").expand(number=list(range(1000)))'
    run = probe.start(cluster, dag(many))
    count = (
        "SELECT count(*), count(claim) FROM task_instances WHERE task_id = 'many' AND state = %s"
    )
    wait_for(lambda: cluster.sql(count, "deferred") == [(1000, 0)], "all to be deferred", 120)
    probe.release()
    assert run.wait(120)["state"] == "success"
    assert cluster.sql("SELECT max(tries) FROM task_instances WHERE task_id = 'many'") == [(1,)]
