"""Cosmos runs a dbt project on DuckDB, with the graph and the results that Airflow gave."""

import json
import os
from pathlib import Path

import pytest
from support.command import CASES, Command

FOLDER = CASES / "cosmos"
DATE = "2024-03-05T00:00:00+00:00"
EACH_VERSION = pytest.mark.parametrize("version", "23")

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def settings(tmp_path):
    places = {"WAREHOUSE": tmp_path / "shop.duckdb", "AIRFLOW__COSMOS__CACHE_DIR": tmp_path}
    return json.loads((FOLDER / "settings.json").read_text()) | places


def with_kept_environments(home):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (kept := cache / "orchestrator-tests" / "environments").mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir(parents=True)
    (home / "cache" / "environments").symlink_to(kept)
    return home


def recorded(case, version):
    return json.loads((FOLDER / f"{case}.airflow{version}.json").read_text())


def assert_as_recorded(run, case, version):
    expected = recorded(case, version)
    assert run["tasks"].keys() == expected["tasks"].keys()
    for name, task in expected["tasks"].items():
        assert task.items() <= run["tasks"][name].items(), run["tasks"][name]
    assert run["state"] == expected["state"]


@EACH_VERSION
def test_check_and_run_give_the_recorded_graphs_and_results(version, settings, tmp_path):
    orchestrator = Command(ORCHESTRATOR_HOME=with_kept_environments(tmp_path / "home"), **settings)
    dags = orchestrator("check", FOLDER, "--airflow", version, "--json").json["dags"]
    for case in ("dbt_dag", "dbt_task_group"):
        graph = {name: task["upstream"] for name, task in dags[case]["tasks"].items()}
        assert graph == recorded(case, version)["graph"]
        run = orchestrator.run(FOLDER, "--dag", case, "--airflow", version, "--date", DATE)
        assert_as_recorded(run, case, version)


@EACH_VERSION
def test_a_cluster_gives_the_recorded_results(version, settings, new_cluster):
    cluster = new_cluster()
    with_kept_environments(cluster.settings("worker")["ORCHESTRATOR_HOME"])
    cluster.with_workers("worker", **settings).submit(FOLDER, "--airflow", version)
    for case in ("dbt_dag", "dbt_task_group"):
        run = cluster.trigger(case, logical_date=DATE)
        assert_as_recorded(run.wait(400), case, version)
    assert "'2024-03-05' as day" in run.task("dbt.sales_run")["rendered"]["compiled_sql"]
