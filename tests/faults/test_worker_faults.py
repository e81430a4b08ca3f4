import os
import shutil
import signal
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from support.command import wait_for
from support.faults import ALL_RAN_ONCE, frozen, let_it_last, outcomes
from support.relay import Relay
from support.stage import BREEDER, is_alive, wait_until_dead

BREEDS = (
    BREEDER
    + """
with DAG(ID):
    told = {"on_retry_callback": callback("retry"), "on_failure_callback": callback("failure")}
    task(breed, **told, **AGAIN)()
"""
)


def test_a_killed_workers_processes_die_its_log_stays_and_its_task_is_retried(sturdy, stage):
    stage.hold("breed#1")
    run = stage.start(sturdy, BREEDS)
    (bred,) = stage.wait_for("bred")
    wait_for(lambda: "began try 1" in run.log("breed"), "the log so far")
    sturdy.kill("w1")
    wait_until_dead(*bred["pids"])
    shutil.rmtree(sturdy.folder / "homes" / "w1")
    sturdy.with_workers("w1", slots=2)

    assert outcomes(run.wait()) == {("success", 2)}
    lost, _ = run.task("breed")["attempts"]
    assert lost["reason"].startswith("worker lost") and "began try 1" in run.log("breed", attempt=1)
    (retry,) = stage.wait_for("retry")
    assert "worker lost" in retry["error"] and not stage.journal("failure")


def test_tasks_that_a_killed_worker_had_not_started_lose_no_try_and_a_last_try_calls_back(
    sturdy, stage
):
    stage.hold("all")
    run = stage.start(
        sturdy, 'with DAG(ID):\n    steps("each", 6, on_failure_callback=callback("failure"))'
    )
    stage.wait_for("start", 2)
    sturdy.kill("w1")
    stage.release()
    sturdy.with_workers("w2")
    tasks = run.wait()["tasks"].values()
    assert (
        sorted((t["state"], t["tries"]) for t in tasks)
        == [("failed", 1)] * 2 + [("success", 1)] * 4
    )
    stage.wait_for("failure", 2)
    wait_for(lambda: sturdy.sql("SELECT count(*) FROM jobs") == [(0,)])
    assert len(stage.journal("failure")) == 2


@contextmanager
def freezing(cluster):
    yield lambda: frozen(cluster.services["w1"].pid)


@contextmanager
def cutting_off(cluster):
    with Relay(cluster.postgres.port) as database, Relay(cluster.redis.port) as broker:
        cluster.retire("w1")
        cluster.with_workers(
            "w1",
            ORCHESTRATOR_DATABASE_URL=database.in_place_of(cluster.postgres.url),
            ORCHESTRATOR_BROKER_URL=broker.in_place_of(cluster.redis.url),
        )

        @contextmanager
        def cut():
            with ExitStack() as stack:
                for relay in (database, broker):
                    relay.cut()
                    stack.callback(relay.heal)
                yield

        yield cut
        cluster.retire("w1")


@pytest.mark.parametrize("arrangement", [freezing, cutting_off])
def test_a_silent_workers_attempt_is_dead_before_its_retry_and_it_comes_back(
    sturdy, stage, arrangement
):
    with arrangement(sturdy) as silence:
        stage.hold("breed#1")
        run = stage.start(sturdy, BREEDS)
        (bred,) = stage.wait_for("bred")
        with silence():
            sturdy.with_workers("w2")
            stage.wait_for("start", 2, seconds=120)
            assert not any(map(is_alive, bred["pids"]))
            ended = run.wait()
        sturdy.retire("w2")
        wait_for(lambda: sturdy.consuming() == {"w1"}, "w1 to sign on again")
        stage.release()
        assert sturdy.trigger(stage.dag_id).wait()["tasks"]["breed"]["worker"] == "w1"
        assert run.show() == ended and outcomes(ended) == {("success", 2)}


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_lets_a_long_task_finish_and_takes_nothing_new(sturdy, stage, send):
    stage.hold("long")
    run = stage.start(
        sturdy, 'with DAG(ID):\n    step("long")\nwith DAG(ID + "_new"):\n    step("new")'
    )
    stage.wait_for("start")
    send(sturdy.services["w1"].pid, signal.SIGTERM)
    wait_for(lambda: not sturdy.consuming(), "w1 to drain")
    later = sturdy.trigger(f"{stage.dag_id}_new")
    let_it_last(1.4)
    stage.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE
    wait_for(lambda: sturdy.services["w1"].exit_code == 0, "w1 to exit")
    assert not stage.journal(task="new")
    sturdy.with_workers("w1", slots=2)
    assert outcomes(later.wait()) == ALL_RAN_ONCE


def test_a_message_that_a_frozen_worker_swallowed_goes_to_another(sturdy, stage):
    stage.submit(sturdy, 'with DAG(ID):\n    steps("each", 4)')
    sturdy.with_workers("w2")
    with frozen(sturdy.services["w1"].pid):
        ended = sturdy.trigger(stage.dag_id).wait()
    assert outcomes(ended) == ALL_RAN_ONCE
    wait_for(lambda: "w1" in sturdy.consuming())


@pytest.mark.parametrize("generation", [1, 2, 3], ids=["fork server", "its parent", "guard"])
def test_a_worker_outlives_the_death_of_its_helpers_and_no_task_process_does(
    sturdy, stage, generation
):
    stage.hold("breed#1")
    run = stage.start(sturdy, BREEDS)
    (bred,) = stage.wait_for("bred")
    psutil.Process(bred["pid"]).parents()[generation - 1].kill()
    assert outcomes(run.wait()) == {("success", 2)}
    assert not any(map(is_alive, bred["pids"]))


def test_loading_has_capacity_of_its_own_and_a_time_limit(new_cluster, stage):
    cluster = new_cluster(AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT=6).with_workers("w1", slots=1)
    stage.hold("all")
    stage.start(cluster, 'with DAG(ID):\n    steps("each", 3)')
    stage.wait_for("start")
    stage.write("while True:\n    pass")
    assert "pipeline.py:" in cluster.cli("submit", stage.bundle, "--name", stage.dag_id, code=2).err
    assert "version 3" in stage.submit(cluster, 'with DAG(ID):\n    step("only")').out


def test_a_submission_survives_the_death_of_the_worker_that_loads_it(sturdy, stage):
    stage.write("""
        if not os.path.exists(FOLDER + "/loading"):
            open(FOLDER + "/loading", "w").close()
            time.sleep(25)
        dag = DAG(ID)
    """)
    submit = sturdy.cli.start("submit", stage.bundle, "--name", stage.dag_id)
    wait_for((stage.folder / "loading").exists)
    sturdy.kill("w1")
    sturdy.with_workers("w1", slots=2)
    assert "added" in submit.communicate()[0]


def test_replaced_workers_leave_nothing_behind_in_our_list_or_in_redis(sturdy):
    sturdy.start_flower()
    sturdy.with_workers("brief", "doomed")
    sturdy.retire("brief")
    sturdy.kill("doomed")
    wait_for(lambda: [w["name"] for w in sturdy.api("GET", "/workers")] == ["w1"], seconds=120)
    name = f"w1@{os.uname().nodename}"
    wait_for(lambda: sturdy.flower("/api/workers?status=1").json().get(name), "w1 in Flower")
    wait_for(lambda: sturdy.broker().hlen("orchestrator:beats") == 1, "tidy beats")


def test_a_write_that_waited_through_a_partition_does_not_undo_the_next_try(sturdy, stage):
    body = """
        @task(**AGAIN)
        def write(ti=None):
            begin(), linger()
            Variable.set(ID, f"try {ti.try_number}")
        with DAG(ID):
            write()
    """
    with cutting_off(sturdy) as cut:
        stage.hold("write#1")
        run = stage.start(sturdy, body)
        stage.wait_for("start")
        with cut():
            stage.release()
            sturdy.with_workers("w2")
            assert outcomes(run.wait()) == {("success", 2)}
    assert sturdy.cli("variables", "get", stage.dag_id).out == "try 2\n"
