"""The OpenLineage provider and DataHub's plugin, unchanged."""

import json
import shutil
from contextlib import ExitStack, closing
from types import SimpleNamespace

import psycopg2
import pytest
from support import plugin_projects
from support.cluster import Cluster
from support.command import wait_for, write
from support.servers import HttpServer

PROJECT = plugin_projects.FOLDER / "lineage"
REQUIREMENTS = (PROJECT / "requirements.txt").read_text()
DAGS = """
    import time
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Query
    from airflow.providers.postgres.hooks.postgres import PostgresHook
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sdk import DAG, Asset, Label, task

    TOTALS = Asset("file:///srv/totals.csv")

    with DAG("producer"):
        make = "CREATE TABLE orders (id int, amount int); CREATE TABLE totals (total bigint)"
        fill = "INSERT INTO totals SELECT sum(amount) AS total FROM orders"

        @task(outlets=[TOTALS])
        def by_hook():
            PostgresHook("pg").run("INSERT INTO orders SELECT 2, total FROM totals")

        (
            Query(task_id="make", conn_id="pg", sql=make)
            >> Label("then")
            >> Query(task_id="fill", conn_id="pg", sql=fill)
            >> by_hook()
            >> BashOperator(task_id="disabled", bash_command="true")
            >> TriggerDagRunOperator(task_id="trigger", trigger_dag_id="child")
        )

    with DAG("consumer", schedule=[TOTALS], is_paused_upon_creation=False):
        task(lambda n: n, task_id="read").expand(n=[1])

    with DAG("child", is_paused_upon_creation=False):
        task(lambda: 1, task_id="work")()

    with DAG("marked"):
        task(lambda: time.sleep(600), task_id="wait")()
"""

pytestmark = pytest.mark.timeout(900)


@pytest.mark.parametrize("version", "23")
def test_run_emits_the_recorded_events(orchestrator, version, tmp_path):
    plugin_projects.assert_runs_locally_as_recorded(orchestrator, PROJECT, version, tmp_path)
    assert plugin_projects.PASSWORD not in (tmp_path / "lineage").read_text()


def test_a_cluster_emits_the_recorded_events(new_cluster, tmp_path):
    out = tmp_path / "out"
    cluster = new_cluster().with_workers("w", **plugin_projects.settings_of(PROJECT, out))
    for version in "23":
        plugin_projects.assert_runs_on_cluster_as_recorded(cluster, PROJECT, version, out)
        cluster.cli("dags", "delete", "traced", "--yes")
        (out / "shop.db").unlink()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lineage")
    write(folder / "shop" / "shop.py", DAGS)
    write(folder / "shop" / "requirements.txt", f"{REQUIREMENTS}apache-airflow-providers-postgres")
    with ExitStack() as stack:
        web = stack.enter_context(HttpServer())
        web.answer("/api/v1/lineage", {})
        cluster = stack.enter_context(Cluster(folder / "cluster"))
        with closing(psycopg2.connect(cluster.postgres.url)) as db:
            db.autocommit = True
            db.cursor().execute("CREATE DATABASE shop")
        cluster.with_workers(
            "w",
            AIRFLOW__OPENLINEAGE__TRANSPORT=json.dumps({"type": "http", "url": web.url}),
            AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT=25,
            AIRFLOW__OPENLINEAGE__DISABLED_FOR_OPERATORS=(
                "airflow.providers.standard.operators.bash.BashOperator"
            ),
            AIRFLOW_CONN_PG=cluster.postgres.url.rpartition("/")[0] + "/shop",
            no_proxy="*",
        )
        cluster.submit(folder / "shop")
        assert cluster.trigger("producer").wait()["state"] == "success"
        yield SimpleNamespace(cluster=cluster, web=web)


def events(site, job):
    every = (json.loads(request.body) for request in site.web.requests_to("/api/v1/lineage"))
    return {event["eventType"]: event for event in every if event["job"]["name"] == job}


def event(site, job, kind):
    return wait_for(lambda: events(site, job).get(kind), f"{kind} of {job}")


def names(datasets):
    return [each["name"] for each in datasets]


def test_a_query_has_its_tables_and_columns(site):
    done = event(site, "producer.fill", "COMPLETE")
    assert names(done["inputs"]) == ["shop.public.orders"]
    (totals,) = done["outputs"]
    assert [field["name"] for field in totals["facets"]["schema"]["fields"]] == ["total"]
    (source,) = totals["facets"]["columnLineage"]["fields"]["total"]["inputFields"]
    assert (source["name"], source["field"]) == ("shop.public.orders", "amount")


def test_what_a_hook_runs_is_reported(site):
    done = event(site, "producer.by_hook.query.1", "COMPLETE")
    assert names(done["inputs"]) == ["shop.public.totals"]
    assert names(done["outputs"]) == ["shop.public.orders"]


def test_an_operator_is_disabled_by_its_path_in_airflow(site):
    tasks = event(site, "producer", "START")["job"]["facets"]["airflow"]["tasks"]
    assert not tasks["disabled"]["emits_ol_events"] and not events(site, "producer.disabled")


def test_runs_name_the_tasks_that_started_them(site):
    parent = event(site, "child", "START")["run"]["facets"]["parent"]
    assert parent["run"]["runId"] == event(site, "producer.trigger", "START")["run"]["runId"]
    facets = event(site, "consumer", "COMPLETE")["run"]["facets"]
    (upstream,) = facets["jobDependencies"]["upstream"]
    assert upstream["run"]["runId"] == event(site, "producer.by_hook", "START")["run"]["runId"]
    assert event(site, "consumer.read", "START")["run"]["facets"]["airflow_mappedTask"]


def test_a_mark_ends_the_event_that_the_task_has_started(site):
    run = site.cluster.trigger("marked")
    started = event(site, "marked.wait", "START")
    site.cluster.cli("tasks", "mark", *run.ids, "wait", "failed", "--yes")
    assert event(site, "marked.wait", "FAIL")["run"]["runId"] == started["run"]["runId"]
    assert event(site, "marked", "FAIL") and "WARNING" not in site.cluster.services["w"].output()


def test_datahubs_listener_emits_a_run(orchestrator, tmp_path):
    project = shutil.copytree(PROJECT, tmp_path / "project")
    more = "acryl-datahub-airflow-plugin==1.7.0.17\nfilelock"  # which its file sink needs
    write(project / "requirements.txt", REQUIREMENTS + more)
    sink = {"conn_type": "datahub-file", "host": str(tmp_path / "emitted.json")}
    settings = plugin_projects.settings_of(PROJECT, tmp_path) | {
        "AIRFLOW__DATAHUB__CONN_ID": "catalog",
        "AIRFLOW_CONN_CATALOG": json.dumps(sink),
        "DATAHUB_TELEMETRY_ENABLED": "false",
    }
    arguments = ("run", project / "dags", "--airflow", "3")
    done = orchestrator(*arguments, env=settings, code=1)
    assert "4 success, 1 failed" in done.text and "changes nothing" not in done.text, done.text
    emitted = (tmp_path / "emitted.json").read_text()
    assert "urn:li:dataJob:(urn:li:dataFlow:(airflow,traced,prod),sql.total)" in emitted, done.text
