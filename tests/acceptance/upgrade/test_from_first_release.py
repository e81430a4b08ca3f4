"""A cluster that the first release filled carries on with this code."""

import pytest
from support.command import states, wait_for, write
from support.earlier_code import FIRST_RELEASE, EarlierCluster
from support.probe_bundle import ProbeBundle

PASSWORD = "made-up-pass-73"
BODY = """
    from decimal import Decimal
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.python import PythonSensor
    from airflow.sdk import BaseHook, BaseOperator

    ON = {"is_paused_upon_creation": False}
    left, right = Asset("left"), Asset("right")

    with DAG("history"):
        @task
        def extract():
            print("extracted")
            return {"total": Decimal("1.50"), "day": datetime(2024, 3, 5, tzinfo=timezone.utc)}

        @task
        def report(found):
            password = BaseHook.get_connection("shop").password
            return [repr(found["total"]), found["day"].day, Variable.get("region"), len(password)]

        report(extract()) >> step("publish")
    with DAG("deferring"):
        class Wait(BaseOperator):
            def execute(self, context):
                # Here, as the release cannot preload asyncio on Python 3.12 and later.
                from airflow.providers.standard.triggers.temporal import DateTimeTrigger

                moment = datetime.now(timezone.utc) + timedelta(seconds=15)
                self.defer(trigger=DateTimeTrigger(moment), method_name="wake")

            def wake(self, context, event):
                return event

        Wait(task_id="wait") >> step("after")
    with DAG("parent"):
        TriggerDagRunOperator(
            task_id="wait", trigger_dag_id="sleeping", trigger_run_id="old",
            wait_for_completion=True, poke_interval=1,
        )
    with DAG("sleeping"):
        is_there = lambda: os.path.exists(FOLDER + "/arrived")
        PythonSensor(task_id="wait", python_callable=is_there, mode="reschedule", poke_interval=1)
    with DAG("queued"):
        steps("each", 3, queue="later")
    with DAG("makes_left"):
        step("make", outlets=[left])
    with DAG("makes_right"):
        step("make", outlets=[right])
    with DAG("needs_both", schedule=[left, right], **ON):
        step("consume")
"""
GUESSED = """
    from datetime import datetime, timedelta
    from airflow import DAG
    from airflow.decorators import task

    start = datetime(2024, 1, 1)
    with DAG("guessed", schedule=timedelta(seconds=2), start_date=start, catchup=False,
             is_paused_upon_creation=False):
        task(lambda: None, task_id="tick")()
"""
LISTING = """
    import os
    from airflow.sdk import DAG
    from probe import FOLDER, step

    with DAG("listing"):
        for name in os.listdir(FOLDER + "/tables"):
            step(name)
"""
# The release stores the paths of our classes and modules for this file, and those have moved.
OUR_CLASSES = """
    from datetime import datetime, timedelta, timezone
    from airflow.providers.standard.sensors.date_time import DateTimeSensor
    from airflow.sdk import DAG, Asset, BaseOperator, task

    class Wait(BaseOperator):
        def execute(self, context):
            from airflow.providers.standard.triggers.temporal import DateTimeTrigger

            trigger = DateTimeTrigger(datetime.now(timezone.utc) + timedelta(seconds=15))
            self.defer(trigger=trigger, method_name="wake", kwargs={"held": Asset("held")})

        def wake(self, context, event, held):
            return held.name

    with DAG("our_classes"):
        @task
        def make():
            return Asset("made")

        @task
        def use(made, held):
            return [isinstance(made, Asset), made.name, held]

        past = DateTimeSensor(task_id="past", target_time="2024-03-05T00:00:00+00:00")
        use(make(), Wait(task_id="wait").output) >> past
"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return ProbeBundle(tmp_path_factory.mktemp("upgrade") / "probe")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, probe):
    with EarlierCluster(tmp_path_factory.mktemp("cluster"), FIRST_RELEASE) as cluster:
        fill(cluster.with_workers("w"), probe)
        cluster.upgrade()
        yield cluster.with_workers("w", queues="default,later")


def fill(cluster, probe):
    assert cluster.sql("SELECT version_num FROM orchestrator_schema") == [("0001",)]
    cluster.viewer = cluster.new_token("viewer", "viewer")
    cluster.cli("variables", "set", "region", "north")
    cluster.cli("connections", "add", "shop", "--conn-uri", f"postgres://app:{PASSWORD}@db/shop")
    write(probe.bundle / "guessed.py", GUESSED)
    write(probe.bundle / "listing.py", LISTING)
    write(probe.folder / "tables" / "orders", "")
    probe.submit(cluster, BODY.replace('step("publish")', 'step("announce")'))
    probe.submit(cluster, BODY)
    cluster.our_classes = write(probe.folder / "ours" / "our_classes.py", OUR_CLASSES).parent
    cluster.submit(cluster.our_classes, "--name", "ours")

    probe.fail("publish")
    cluster.history = cluster.trigger("history", run_id="old").wait()
    probe.stop_failing()
    cluster.trigger("makes_left").wait()
    wait_for(lambda: cluster.runs("guessed"), "a scheduled run")
    cluster.trigger("parent", run_id="old").wait_for("wait", state="up_for_reschedule")
    cluster.run("sleeping", "old").wait_for("wait", state="up_for_reschedule")

    # Until a dead worker's lease is over, messages for its queue are published, and stay in Redis.
    cluster.with_workers("dead", queues="later")
    cluster.kill("dead")
    cluster.trigger("queued", run_id="old").wait_for("each[2]", state="queued")
    wait_for(lambda: cluster.broker().llen("later") >= 3, "the messages")

    cluster.trigger("our_classes", run_id="old").wait_for("wait", state="deferred")
    cluster.run("our_classes", "old").wait_for("make", state="success")
    cluster.trigger("deferring", run_id="old").wait_for("wait", state="deferred")
    cluster.retire("w")
    assert states(cluster.run("deferring", "old").show())["wait"] == "deferred"
    assert states(cluster.run("our_classes", "old").show())["wait"] == "deferred"


def test_history_is_whole_and_can_be_run_again_on_its_xcoms_and_secrets(cluster):
    run = cluster.run("history", "old")
    shown = run.show()
    for task in shown["tasks"].values():
        assert (task.pop("peak_memory_bytes"), task.pop("cpu_seconds")) == (None, None)
    assert {key: shown[key] for key in cluster.history} == cluster.history
    assert "extracted" in run.log("extract")
    cluster.cli("tasks", "clear", *run.ids, "report", "--downstream", "--yes")
    again = run.wait()
    assert again["state"] == "success" and again["tasks"]["report"]["tries"] == 2
    assert again["tasks"]["report"]["return_value"] == ["Decimal('1.50')", 5, "north", 15]


def test_tokens_keep_their_rights_and_secrets_their_values(cluster):
    viewer = cluster.client(cluster.viewer)
    assert "history" in viewer("dags", "list").out
    viewer("dags", "pause", "history", code=2)
    assert PASSWORD in cluster.cli("connections", "export").out


def test_tasks_that_slept_or_were_queued_go_on_though_their_dags_are_paused(cluster, probe):
    (probe.folder / "arrived").touch()
    for dag_id in ("sleeping", "parent", "queued", "deferring"):
        assert cluster.api("GET", f"/dags/{dag_id}")["paused"]
        tasks = cluster.run(dag_id, "old").wait()["tasks"].values()
        assert {(task["state"], task["tries"]) for task in tasks} == {("success", 1)}


def test_a_trigger_and_an_xcom_that_name_classes_which_have_moved_still_open(cluster):
    run = cluster.run("our_classes", "old").wait()
    assert run["state"] == "success"
    assert run["tasks"]["use"]["return_value"] == [True, "made", "held"]


def test_the_same_files_are_unchanged_though_our_modules_have_moved(cluster):
    assert "is unchanged" in cluster.submit(cluster.our_classes, "--name", "ours").out


def test_a_half_met_asset_condition_is_met_by_its_other_half(cluster, probe):
    assert cluster.runs("needs_both") == []
    cluster.trigger("makes_right")
    probe.wait_for("end", task="consume")


def test_a_schedule_that_ran_on_a_guess_goes_on(cluster):
    before = len(cluster.runs("guessed"))
    wait_for(lambda: len(cluster.runs("guessed")) > before, "another scheduled run")


def test_a_graph_that_was_frozen_follows_its_folder_and_old_code_can_be_had_back(cluster, probe):
    wait_for(lambda: len(cluster.api("GET", "/dags/listing/versions")) > 2, "the first refresh")
    write(probe.folder / "tables" / "users", "")
    assert states(cluster.trigger("listing").wait()) == {"orders": "success", "users": "success"}
    cluster.cli("dags", "rollback", "history")
    assert "announce" in cluster.api("GET", "/dags/history")["tasks"]
