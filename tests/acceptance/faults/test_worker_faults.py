import os
import shutil
import signal
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from support.command import wait_for
from support.faults import ALL_RAN_ONCE, frozen, let_it_last, outcomes
from support.probe_bundle import SPAWNER, is_alive, wait_until_dead
from support.relay import Relay

BREEDS = (
    SPAWNER
    + """
with DAG(ID):
    told = {"on_retry_callback": callback("retry"), "on_failure_callback": callback("failure")}
    task(spawn, **told, **AGAIN)()
"""
)


def test_a_killed_workers_processes_die_its_log_stays_and_its_task_is_retried(fault_cluster, probe):
    probe.hold("spawn#1")
    run = probe.start(fault_cluster, BREEDS)
    (spawned,) = probe.wait_for("spawned")
    wait_for(lambda: "began try 1" in run.log("spawn"), "the log so far")
    fault_cluster.kill("w1")
    wait_until_dead(*spawned["pids"])
    shutil.rmtree(fault_cluster.folder / "homes" / "w1")
    fault_cluster.with_workers("w1", slots=2)

    assert outcomes(run.wait()) == {("success", 2)}
    lost, _ = run.task("spawn")["attempts"]
    assert lost["reason"].startswith("worker lost") and "began try 1" in run.log("spawn", attempt=1)
    (retry,) = probe.wait_for("retry")
    assert "worker lost" in retry["error"] and not probe.journal("failure")


def test_tasks_that_a_killed_worker_had_not_started_lose_no_try_and_a_last_try_calls_back(
    fault_cluster, probe
):
    probe.hold("all")
    run = probe.start(
        fault_cluster,
        'with DAG(ID):\n    steps("each", 6, on_failure_callback=callback("failure"))',
    )
    probe.wait_for("start", 2)
    fault_cluster.kill("w1")
    probe.release()
    fault_cluster.with_workers("w2")
    tasks = run.wait()["tasks"].values()
    assert (
        sorted((t["state"], t["tries"]) for t in tasks)
        == [("failed", 1)] * 2 + [("success", 1)] * 4
    )
    probe.wait_for("failure", 2)
    wait_for(lambda: fault_cluster.sql("SELECT count(*) FROM jobs") == [(0,)])
    assert len(probe.journal("failure")) == 2


@contextmanager
def freezing(cluster):
    yield lambda: frozen(cluster.services["w1"].pid)


@contextmanager
def cutting_off(cluster):
    with Relay(cluster.port) as gateway, Relay(cluster.redis.port) as broker:
        cluster.retire("w1")
        cluster.with_workers(
            "w1",
            ORCHESTRATOR_URL=gateway.in_place_of(f"{cluster.url}/"),
            ORCHESTRATOR_BROKER_URL=broker.in_place_of(cluster.redis.url),
        )

        @contextmanager
        def cut():
            with ExitStack() as stack:
                for relay in (gateway, broker):
                    relay.cut()
                    stack.callback(relay.heal)
                yield

        yield cut
        cluster.retire("w1")


@pytest.mark.parametrize("arrangement", [freezing, cutting_off])
def test_a_silent_workers_attempt_is_dead_before_its_retry_and_it_comes_back(
    fault_cluster, probe, arrangement
):
    with arrangement(fault_cluster) as silence:
        probe.hold("spawn#1")
        run = probe.start(fault_cluster, BREEDS)
        (spawned,) = probe.wait_for("spawned")
        with silence():
            fault_cluster.with_workers("w2")
            probe.wait_for("start", 2, seconds=120)
            assert not any(map(is_alive, spawned["pids"]))
            ended = run.wait()
        fault_cluster.retire("w2")
        wait_for(lambda: fault_cluster.consuming() == {"w1"}, "w1 to sign on again")
        probe.release()
        assert fault_cluster.trigger(probe.dag_id).wait()["tasks"]["spawn"]["worker"] == "w1"
        assert run.show() == ended and outcomes(ended) == {("success", 2)}


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_lets_a_long_task_finish_and_takes_nothing_new(fault_cluster, probe, send):
    probe.hold("long")
    run = probe.start(
        fault_cluster, 'with DAG(ID):\n    step("long")\nwith DAG(ID + "_new"):\n    step("new")'
    )
    probe.wait_for("start")
    send(fault_cluster.services["w1"].pid, signal.SIGTERM)
    wait_for(lambda: not fault_cluster.consuming(), "w1 to drain")
    later = fault_cluster.trigger(f"{probe.dag_id}_new")
    let_it_last(1.4)
    probe.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE
    wait_for(lambda: fault_cluster.services["w1"].exit_code == 0, "w1 to exit")
    assert not probe.journal(task="new")
    fault_cluster.with_workers("w1", slots=2)
    assert outcomes(later.wait()) == ALL_RAN_ONCE


def test_a_message_that_a_frozen_worker_swallowed_goes_to_another(fault_cluster, probe):
    probe.submit(fault_cluster, 'with DAG(ID):\n    steps("each", 4)')
    fault_cluster.with_workers("w2")
    with frozen(fault_cluster.services["w1"].pid):
        ended = fault_cluster.trigger(probe.dag_id).wait()
    assert outcomes(ended) == ALL_RAN_ONCE
    wait_for(lambda: "w1" in fault_cluster.consuming())


@pytest.mark.parametrize("generation", [1, 2, 3], ids=["fork server", "its parent", "guard"])
def test_a_worker_outlives_the_death_of_its_helpers_and_no_task_process_does(
    fault_cluster, probe, generation
):
    probe.hold("spawn#1")
    run = probe.start(fault_cluster, BREEDS)
    (spawned,) = probe.wait_for("spawned")
    psutil.Process(spawned["pid"]).parents()[generation - 1].kill()
    assert outcomes(run.wait()) == {("success", 2)}
    assert not any(map(is_alive, spawned["pids"]))


def test_loading_has_capacity_of_its_own_and_a_time_limit(new_cluster, probe):
    cluster = new_cluster(AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT=6).with_workers("w1", slots=1)
    probe.hold("all")
    probe.start(cluster, 'with DAG(ID):\n    steps("each", 3)')
    probe.wait_for("start")
    probe.write("while True:\n    pass")
    assert "pipeline.py:" in cluster.cli("submit", probe.bundle, "--name", probe.dag_id, code=2).err
    assert "version 3" in probe.submit(cluster, 'with DAG(ID):\n    step("only")').out


def test_a_submission_survives_the_death_of_the_worker_that_loads_it(fault_cluster, probe):
    probe.write("""
        if not os.path.exists(FOLDER + "/loading"):
            open(FOLDER + "/loading", "w").close()
            time.sleep(25)
        dag = DAG(ID)
    """)
    submit = fault_cluster.cli.start("submit", probe.bundle, "--name", probe.dag_id)
    wait_for((probe.folder / "loading").exists)
    fault_cluster.kill("w1")
    fault_cluster.with_workers("w1", slots=2)
    assert "added" in submit.communicate()[0]


def test_replaced_workers_leave_nothing_behind_in_our_list_or_in_redis(fault_cluster):
    fault_cluster.start_flower()
    fault_cluster.with_workers("brief", "doomed")
    fault_cluster.retire("brief")
    fault_cluster.kill("doomed")
    wait_for(
        lambda: [w["name"] for w in fault_cluster.api("GET", "/workers")] == ["w1"], seconds=120
    )
    name = f"w1@{os.uname().nodename}"
    wait_for(lambda: fault_cluster.flower("/api/workers?status=1").json().get(name), "w1 in Flower")
    wait_for(lambda: fault_cluster.broker().hlen("orchestrator:beats") == 1, "tidy beats")


def test_a_write_that_waited_through_a_partition_does_not_undo_the_next_try(fault_cluster, probe):
    body = """
        @task(**AGAIN)
        def write(ti=None):
            begin(), wait_while_held()
            Variable.set(ID, f"try {ti.try_number}")
        with DAG(ID):
            write()
    """
    with cutting_off(fault_cluster) as cut:
        probe.hold("write#1")
        run = probe.start(fault_cluster, body)
        probe.wait_for("start")
        with cut():
            probe.release()
            fault_cluster.with_workers("w2")
            assert outcomes(run.wait()) == {("success", 2)}
    assert fault_cluster.cli("variables", "get", probe.dag_id).out == "try 2\n"
