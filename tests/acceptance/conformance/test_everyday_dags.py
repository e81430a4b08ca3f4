"""The shapes that people learn first end in the same states with `run` and on a cluster."""

from pathlib import Path

import pytest
from support.command import states
from support.servers import HttpServer

FOLDER = Path(__file__).parent / "dag_files"


@pytest.fixture(scope="module")
def tides():
    with HttpServer() as server:
        server.answer("/tides/2024-03-05", 404, {"soon": True}, {"heights": [4.1]})
        server.answer("/tides/2023-11-01", {"soon": True}, {"heights": [3.9]})
        yield server


@pytest.fixture(scope="module", params=["run", "cluster"])
def run_dag(request, orchestrator, tides):
    if request.param == "run":
        local = orchestrator.given(AIRFLOW_CONN_TIDE_API=tides.url)
        return lambda dag_id, *options: local.run(FOLDER, "--dag", dag_id, *options)
    cluster = request.getfixturevalue("cluster")
    cluster.cli("connections", "add", "tide_api", "--conn-uri", tides.url, "--overwrite")
    cluster.submit(FOLDER, "--name", "everyday")

    def on_cluster(dag_id, *options):
        done = cluster.cli("dags", "trigger", dag_id, "--wait", "--json", *options, code=None)
        assert done.code == (done.json["state"] == "failed")
        return done.json

    return on_cluster


def test_an_etl_diamond_in_groups_passes_its_results_on(run_dag):
    run = run_dag("nightly_orders")
    assert set(states(run).values()) == {"success"}
    assert run["tasks"]["write.net"]["return_value"] == 2


def test_an_all_done_task_runs_after_a_failure_and_the_green_run_says_what_it_hides(run_dag):
    run = run_dag("nightly_orders", "--conf", '{"disk": "full"}')
    assert [states(run)[n] for n in ("write.store", "tell", "close")] == [
        "failed",
        *["success"] * 2,
    ]
    assert (run["state"], run["reason"]) == ("success", "write.store failed")


def test_a_chain_runs_in_order(run_dag):
    tasks = run_dag("three_in_a_row")["tasks"]
    assert [task["return_value"] for task in tasks.values()] == ["cut", "sew", "pack"]
    times = [task[key] for task in tasks.values() for key in ("started_at", "ended_at")]
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("rule", "join"), [("all_success", "skipped"), ("none_failed_min_one_success", "success")]
)
def test_the_joins_rule_decides_whether_it_runs_after_a_branch(run_dag, rule, join):
    run = run_dag(f"shipping_{rule}")
    assert [states(run)[n] for n in ("freight", "parcel", "invoice")] == [
        "skipped",
        "success",
        join,
    ]
    assert run["state"] == "success"


def test_an_http_sensor_lets_the_next_task_through_once_its_check_passes(run_dag):
    run = run_dag("tide_tables", "--date", "2024-03-05")
    assert states(run) == {"published": "success", "print": "success"}
    assert run["tasks"]["published"]["tries"] == 1


def test_an_http_sensor_that_times_out_fails_the_run_without_a_retry(run_dag):
    run = run_dag("tide_tables_in_haste", "--date", "2024-03-06")
    assert states(run) == {"published": "failed", "print": "upstream_failed"}
    assert (run["state"], run["tasks"]["published"]["tries"]) == ("failed", 1)


@pytest.mark.parametrize(
    ("dag_id", "date", "pokes", "code"),
    [("tide_tables", "2023-11-01", 2, 0), ("tide_tables_in_haste", "2023-11-02", 1, 1)],
)
def test_tasks_test_pokes_and_then_succeeds_or_times_out(
    orchestrator, tides, dag_id, date, pokes, code
):
    env = {"AIRFLOW_CONN_TIDE_API": tides.url}
    done = orchestrator(
        "tasks", "test", dag_id, "published", date, "-S", FOLDER, env=env, code=code
    )
    assert len(tides.requests_to(f"/tides/{date}")) >= pokes
    assert ("ended as failed" if code else "ended as success") in done.out
