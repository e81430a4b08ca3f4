"""Runs with no logical date, against what real Airflow 3 did, and as people start and see them."""

import json
import re

import pytest
from support.command import wait_for, write
from support.undated_runs import CASE, DAG_IDS, RECORDED, play

READER = """
    from airflow import DAG, Dataset
    from airflow.decorators import task

    with DAG("dateless_{0}", schedule=[Dataset("dateless_updated")], start_date=START{1}):
        task(lambda ds, data_interval_end: [ds, str(data_interval_end)], task_id="read")()
"""
NEEDY = """
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG, Asset, task

    @task
    def by_name(ds): ...
    @task
    def given(ds): ...
    @task
    def optional(ds=None): ...
    @task
    def by_key(**context):
        return context["data_interval_end"]

    with DAG("needy", schedule=[Asset("a")]):
        BashOperator(task_id="plain", bash_command="load {{ macros.ds_add(ds, 1) }}")
        BashOperator(task_id="filtered", bash_command="load {{ dag_run.run_after | ds }}")
        BashOperator(task_id="guarded", bash_command="load {{ ds | default('all') }}")
        given(by_name()), optional(), by_key()
    with DAG("timed"):
        BashOperator(task_id="dated", bash_command="load {{ ds }}")
"""
START = "\n    from datetime import datetime\n    START = datetime(2024, 1, 1)"
NO_DATE = {"logical_date": None, "data_interval": None}


class OurSide:
    def __init__(self, cluster):
        self._cluster = cluster

    def trigger(self, dag_id, run_id, date, conf):
        self._cluster.trigger(dag_id, conf, run_id=run_id, logical_date=date, no_date=not date)

    def ended(self, dag_id):
        return [run["run_id"] for run in self._cluster.runs(dag_id) if run["ended_at"]]

    def tasks(self, dag_id, run_id):
        found = self._cluster.run(dag_id, run_id).show()["tasks"]
        return {name: [task["state"], task.get("return_value")] for name, task in found.items()}


@pytest.fixture(scope="module")
def played(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undated")
    write(folder / CASE.name, CASE.read_text())
    write(folder / "guessed.py", START + READER.format("guessed", ""))
    old = tmp_path_factory.mktemp("old")
    write(old / "old.py", START + READER.format("old", ", concurrency=1"))
    for each in (folder, old):
        cluster.submit(each)
    for dag_id in (*DAG_IDS, "dateless_guessed", "dateless_old"):
        cluster.api("PATCH", f"/dags/{dag_id}", {"paused": False})
    return play(OurSide(cluster))


@pytest.mark.parametrize("part", ["history", "context", "children", "consumers"])
def test_tasks_get_what_they_do_in_airflow(played, part):
    assert played[part] == json.loads(RECORDED.read_text())[part]


@pytest.mark.parametrize("dag_id", ["dateless_guessed", "dateless_old"])
def test_assets_give_a_date_to_a_file_that_is_not_surely_for_airflow_3(played, cluster, dag_id):
    (run,) = wait_for(lambda: cluster.runs(dag_id))
    report = cluster.run(dag_id, run["run_id"]).wait()
    assert report["tasks"]["read"]["return_value"][0] == report["logical_date"][:10]
    assert report["triggered_by"] == "asset"


def test_a_template_that_needs_the_date_says_that_there_is_none(played, cluster):
    reason = cluster.run("dateless_context", "undated").task("template_ds")["reason"]
    assert "'ds' is undefined, as this run has no logical date" in reason


def test_a_triggered_run_has_its_tasks_note_and_the_user_of_that_run(played, cluster):
    children = {run["note"]: run for run in cluster.runs("dateless_child")}
    assert children["run_after"]["run_after"].startswith("2020-01-01")
    origins = {(run["triggered_by"], run["triggering_user"]) for run in children.values()}
    assert origins == {("operator", "admin")}


def test_runs_are_listed_and_filtered_by_run_after_where_they_have_no_date(played, cluster):
    route = "/dags/dateless_history/runs"
    assert [run["run_id"] for run in cluster.api("GET", route)] == [
        *("fourth", "second", "third", "first")
    ]
    found = cluster.api("GET", route, earliest="2024-01-02")
    assert [run["run_id"] for run in found] == ["fourth", "second", "third"]
    assert NO_DATE.items() <= found[0].items()


def test_every_page_shows_a_run_with_no_date(played, cluster):
    dag = "/dags/dateless_history"
    views = ("", "/grid", "/runs", "/runs/second/timeline", "/panel?run=second&task=outcome")
    for path in ("/dags?search=dateless_history", *(dag + view for view in views)):
        page = cluster.page(path)
        assert page.ok and not re.search(r">\s*None\s*<", page.text), path
    assert "no logical date" in cluster.page(dag).text


def test_the_command_line_asks_for_no_date_only_where_that_can_be(played, cluster):
    asked = ("dags", "trigger", "dateless_guessed", "--no-date")
    run = json.loads(cluster.cli(*asked, "--json").out)
    assert (NO_DATE | {"triggered_by": "cli"}).items() <= run.items()
    refused = cluster.request("POST", "/dags/dateless_old/runs", {"no_date": True})
    assert refused.status_code == 400 and "follows Airflow 2" in refused.text
    both = {"no_date": True, "logical_date": "2024-01-01"}
    assert cluster.request("POST", "/dags/dateless_child/runs", both).status_code == 400


def test_a_local_run_can_have_no_date(orchestrator):
    done = orchestrator("run", CASE, "--dag", "dateless_child", "--no-date", "--json")
    assert json.loads(done.out)["tasks"]["own_run"]["return_value"]["dates"] == []


def test_check_names_the_tasks_that_need_a_date_which_assets_do_not_give(orchestrator, tmp_path):
    warnings = orchestrator("check", write(tmp_path / "needy.py", NEEDY), "--json").json["warnings"]
    found = {(each["code"], each["task_id"]) for each in warnings}
    assert found == {("no-logical-date", name) for name in ("plain", "by_name", "by_key")}
