"""The metrics that name DAGs and teams, and the rules and the dashboard that rest on them."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families
from support.command import CHECKOUT, wait_for, write

SHIPPED = CHECKOUT / "deploy" / "monitoring"
DAGS = """
    import time
    from airflow.sdk import DAG, task

    with DAG("prom_etl", access_control={"prom_team": {"can_read"}}):
        @task(retries=1, retry_delay=0)
        def load(dag_run=None):
            time.sleep(0.1)
            assert not dag_run.conf.get("fails")
        load()

    with DAG("prom_stuck", max_active_runs=1):
        task(print, task_id="a", queue="prom_unserved")()
"""


def scrape(url, token):
    text = requests.get(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"}).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def figures(url, token, dag_id="prom_etl"):
    """By a short name, and the state or outcome if there is one."""
    return {
        " ".join(
            (
                name.removeprefix("orchestrator_"),
                *map(labels.get, labels.keys() - {"dag_id", "team"}),
            )
        ): value
        for name, labels, value, *_ in scrape(url, token)
        if (labels.get("dag_id"), labels.get("team")) == (dag_id, "prom_team")
    }


@pytest.fixture(scope="module")
def history(cluster, tmp_path_factory):
    """One run has succeeded, and one has failed after a retry."""
    cluster.submit(write(tmp_path_factory.mktemp("prom") / "dags.py", DAGS), "--team", "prom_team")
    runs = [cluster.trigger("prom_etl", {"fails": fails}) for fails in (False, True)]
    assert [run.wait()["state"] for run in runs] == ["success", "failed"]
    return runs


def test_rules_and_dashboard_name_only_what_a_scrape_gives(cluster, history):
    given = {}
    for name, labels, *_ in scrape(cluster.url, cluster.token):
        given.setdefault(name, set()).update(labels.items())
    groups = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    dashboard = json.loads((SHIPPED / "dashboard.json").read_text())
    uses = [(rule["expr"], str(rule["annotations"])) for group in groups for rule in group["rules"]]
    uses += [
        (t["expr"], t.get("legendFormat", "")) for p in dashboard["panels"] for t in p["targets"]
    ]
    uses += [(each["query"], "") for each in dashboard["templating"]["list"][1:]]
    assert len(uses) > 20
    for expression, text in uses:
        named = set(re.findall(r"{{ ?(?:\$labels\.)?(\w+) ?}}", text))
        for listed in re.findall(r"\bby \((.*?)\)", expression) + re.findall(
            r", (\w+)\)$", expression
        ):
            named.update(listed.split(", "))
        selectors = re.findall(r"(orchestrator_\w+)(?:{(.*?)})?", expression)
        assert selectors
        for metric, filters in selectors:
            assert set(re.findall(r'(\w+)="(.*?)"', filters)) <= given[metric], expression
            assert set(re.findall(r"(\w+)=", filters)) <= dict(given[metric]).keys(), expression
        assert named <= {label for metric, _ in selectors for label, _ in given[metric]}, expression


def test_counters_are_the_same_on_a_new_server_and_outlast_clears_and_deletes(cluster, history):
    counts = {"dag_runs_total success": 1, "dag_runs_total failed": 1}
    counts |= {"task_tries_total success": 1, "task_tries_total failed": 2}
    first = figures(cluster.url, cluster.token)
    assert counts.items() <= first.items() and first["task_tries_total skipped"] == 0
    assert 0.3 <= first["task_try_seconds_total"] < 60
    assert 0.1 < first["dag_last_success_duration_seconds"] < 60
    assert abs(first["dag_last_success_timestamp_seconds"] - time.time()) < 300

    history[1].command("clear")
    wait_for(lambda: history[1].task("load")["tries"] == 4)
    history[1].wait()
    for run in history:
        route = f"/../../airflow/api/v2/dags/prom_etl/dagRuns/{run.run_id}"
        cluster.api("DELETE", route)
    try:
        servers = [cluster.url, cluster.start_other_server("scraped")] * 3
        with ThreadPoolExecutor() as pool:
            seen = list(pool.map(lambda url: figures(url, cluster.token), servers))
    finally:
        cluster.services["scraped"].stop()
    counts |= {"dag_runs_total failed": 2, "task_tries_total failed": 4}
    assert counts.items() <= seen[0].items() and seen == [seen[0]] * 6
    for kept in ("dag_last_success_timestamp_seconds", "dag_run_duration_seconds_sum failed"):
        assert seen[0][kept] == first[kept]


def test_a_token_sees_only_the_dags_that_it_may_read(cluster, history):
    stranger = cluster.new_token("prom_stranger", "viewer")
    assert figures(cluster.url, stranger, "prom_stuck") and not figures(cluster.url, stranger)
    assert figures(cluster.url, cluster.new_token("prom_team", "viewer"))


def test_a_dag_is_late_while_a_run_waits_for_its_turn(cluster, history):
    def lateness():
        return figures(cluster.url, cluster.token, "prom_stuck")["dag_late_seconds"]

    runs = [cluster.trigger("prom_stuck")]
    runs[0].wait_for("a", state="scheduled")
    assert lateness() == 0
    runs.append(cluster.trigger("prom_stuck"))
    wait_for(lambda: lateness() > 0)
    for run in reversed(runs):
        run.command("cancel")
    wait_for(lambda: lateness() == 0)


def test_an_alert_passes_another_bundles_slow_callbacks_whose_backlog_shows(cluster, tmp_path):
    body = """
        import os, time
        from airflow.sdk import DAG
        from airflow.providers.standard.operators.empty import EmptyOperator

        def tell(context):
            open("{0}/{1}.called", "w").close()
            while os.path.exists("{0}/{1}.hold"):
                time.sleep(0.05)

        with DAG("prom_{1}", on_success_callback=tell):
            EmptyOperator(task_id="t")
    """

    def of_callbacks():
        samples = scrape(cluster.url, cluster.token)
        return {s.labels.get("state"): s.value for s in samples if "callbacks" in s.labels.values()}

    for name in ("slow", "alert"):
        cluster.submit(write(tmp_path / name / "dags.py", body.format(tmp_path, name)))
    (tmp_path / "slow.hold").touch()
    try:
        room = 2 * len(cluster.consuming())
        for _ in range(room + 1):
            cluster.trigger("prom_slow")
        wait_for(lambda: {"running": room, "waiting": 1}.items() <= of_callbacks().items())
        cluster.trigger("prom_alert")
        wait_for((tmp_path / "alert.called").exists)
        assert of_callbacks()["waiting"] == 1 and of_callbacks()[None] > 0
    finally:
        (tmp_path / "slow.hold").unlink()
