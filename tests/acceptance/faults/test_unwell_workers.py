"""A worker that cannot start some work gives it back, says why, and takes it up when it is well."""

import os
import signal

import pytest
from support.command import wait_for, write
from support.faults import ALL_RAN_ONCE, LEASE, outcomes
from support.package_index import PackageIndex
from support.ports import free_port


def block_cache(cluster, name):
    """As a full disk does, this keeps the worker from unpacking any bundle."""
    (cache := cluster.folder / "homes" / name / "cache").mkdir(parents=True, exist_ok=True)
    (cache / "bundles").touch()
    return cache / "bundles"


def worker(cluster, name):
    return next(w for w in cluster.api("GET", "/workers") if w["name"] == name)


@pytest.fixture
def cluster(new_cluster):
    return new_cluster()


def test_beside_a_healthy_worker_no_try_is_spent_and_no_alert_is_lost(cluster, probe):
    obstacle = block_cache(cluster, "sick")
    cluster.with_workers("sick", "well")
    body = """
        with DAG(ID):
            steps("each", 40)
        def alert(context):
            with open(FOLDER + "/alerts", "a") as alerts:
                alerts.write("x")
        with DAG(ID + "_failing", on_failure_callback=alert):
            step("breaks")
    """
    assert outcomes(probe.start(cluster, body).wait()) == ALL_RAN_ONCE
    sick = worker(cluster, "sick")
    assert sick["status"] == "unwell" and "cache/bundles" in sick["problem"]
    assert cluster.health()["workers"] == "1 of 2 unwell"

    probe.fail("breaks")
    (alerts := probe.folder / "alerts").touch()
    for _ in range(6):
        cluster.trigger(f"{probe.dag_id}_failing")
    wait_for(lambda: alerts.read_text() == "x" * 6, "every alert")
    obstacle.unlink()
    cluster.wait_until_healthy()


def test_a_worker_whose_index_is_away_fails_no_task_no_load_and_no_submission(cluster, probe):
    alone = {"PIP_CONFIG_FILE": os.devnull, "UV_HTTP_RETRIES": 0, "UV_NO_CACHE": 1}
    body = """
        os.listdir(FOLDER)
        with DAG(ID):
            steps("each", 10)
    """
    write(probe.bundle / "requirements.txt", "ledger")
    with PackageIndex(probe.folder / "index") as index:
        index.publish("ledger", "1.0")
        cluster.with_workers("sick", PIP_INDEX_URL=f"http://127.0.0.1:{free_port()}/", **alone)
        cluster.with_workers("well", PIP_INDEX_URL=index.url, **alone)
        for edit in range(4):
            run = probe.start(cluster, f"{body}    # {edit}").wait()
            assert outcomes(run) == ALL_RAN_ONCE and run["reason"] is None
    assert "could not be installed" in worker(cluster, "sick")["problem"]


def test_work_waits_for_the_only_worker_to_get_well_and_says_so(cluster, probe):
    body = """
        with DAG(ID, dagrun_timeout=timedelta(seconds=1), on_failure_callback=callback("alert")):
            step("late", queue="nobody")
        with DAG(ID + "_plain"):
            step("only")
    """
    probe.submit(cluster.with_workers("well"), body)
    cluster.retire("well")
    obstacle = block_cache(cluster, "sick")
    cluster.with_workers("sick")
    assert "No worker could load it" in cluster.cli("submit", probe.bundle, code=2).err

    run = cluster.trigger(f"{probe.dag_id}_plain")
    wait_for(lambda: "unwell, such as sick: " in run.explain("only"), "the explanation")
    assert cluster.trigger(probe.dag_id).wait()["state"] == "failed"
    wait_for(lambda: cluster.sql("SELECT 1 FROM jobs WHERE refusals > 0"), "the alert's refusal")
    obstacle.unlink()
    assert outcomes(run.wait()) == ALL_RAN_ONCE
    probe.wait_for("alert")


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGQUIT])
def test_callbacks_that_die_with_their_worker_are_run_by_another(new_cluster, probe, end):
    cluster = new_cluster(lease=LEASE).with_workers("doomed")
    body = """
        def alert(context):
            note("alerting", context["ti"])
            while os.path.exists(FOLDER + "/hold-alert"):
                time.sleep(0.02)
            note("alerted", context["ti"], failed="exception" in context)
        with DAG(ID):
            step("fails", on_failure_callback=alert), step("works", on_success_callback=alert)
    """
    probe.hold("alert"), probe.fail("fails")
    probe.start(cluster, body)
    probe.wait_for("alerting", 2)
    cluster.signal("doomed", end)
    cluster.with_workers("heir")
    probe.wait_for("alerting", 4)
    probe.release()
    alerted = {entry["task"]: entry["failed"] for entry in probe.wait_for("alerted", 2)}
    assert alerted == {"fails": True, "works": False}
