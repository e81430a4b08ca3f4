"""Logs reach the remote store under Airflow's paths, stay whole there, and come back to be read."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import chromium, log_in
from support.command import CASES, wait_for

CASE = CASES / "remote_logs"
DATE = "2024-03-05T00:00:00+00:00"


def settings(store):
    return {
        "AIRFLOW__LOGGING__REMOTE_LOGGING": "True",
        "AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS": "folder_logs.LOGGING_CONFIG",
        "AIRFLOW_VAR_SHOP_PASSWORD": "open-sesame",
        "LOG_STORE": store,
    }


def recorded(version):
    return json.loads((CASE / f"airflow{version}.json").read_text())


def stored(store):
    return sorted(str(file.relative_to(store)) for file in store.rglob("*.log"))


@pytest.mark.parametrize("version", "23")
def test_run_uploads_each_try_masked_where_airflow_would(orchestrator, tmp_path, version):
    orchestrator.run(CASE, "--airflow", version, "--date", DATE, env=settings(tmp_path))
    assert stored(tmp_path) == recorded(version)
    assert "try 2 with ***" in (tmp_path / recorded(version)[-1]).read_text()


def test_a_log_outlasts_an_outage_the_cap_and_cleaning(new_cluster, tmp_path):
    (store := tmp_path / "store").touch()  # so nothing can be put in it
    cluster = new_cluster().with_workers("w1", **settings(store))
    cluster.submit(CASE, "--airflow", 3)
    run = cluster.trigger("noisy", {"megabytes": 20}, run_id=f"manual__{DATE}")
    assert run.wait()["state"] == "success"
    clean = ("db", "clean", "--before", "2999-01-01", "--logs-only", "--yes")

    def lines(text):
        return [line.split()[1] for line in text.splitlines() if line.startswith("line ")]

    wait_for(lambda: cluster.sql("SELECT min(failures) FROM remote_logs") != [(0,)])
    assert "will be tried again: NotADirectoryError" in run.log("greet", map_index=0)
    assert "Deleted 0 logs" in cluster.admin(*clean).out
    store.unlink()
    wait_for(lambda: cluster.sql("SELECT count(path) FROM remote_logs") == [(4,)])
    assert stored(store) == recorded(3)

    whole = list(map(str, range(20)))
    assert lines((store / recorded(3)[-1]).read_text()) == whole
    assert cluster.sql("SELECT sum(length(data)) < 18 * 2^20 FROM log_chunks") == [(True,)]
    with chromium() as browser:
        page = log_in(browser.new_page(), cluster)
        page.goto(f"{cluster.url}{run.route}/tasks/load/log")
        expect(page.get_by_text("only in the remote store. A search")).to_be_visible(timeout=30_000)
        page.get_by_label("Search the log").fill("line 17")
        expect(page.locator("#log mark")).to_have_text("line 17", timeout=60_000)
        expect(page.get_by_text("only in the remote store")).to_be_hidden()
    assert lines(cluster.page(f"{run.route}/tasks/load/log.txt").text) == whole
    assert lines(cluster.cli("tasks", "logs", *run.ids, "load").out) == whole

    assert "Deleted 4 logs" in cluster.admin(*clean).out
    assert "hello south" in cluster.page(f"{run.route}/tasks/greet/log?map_index=1").text
    (store / recorded(3)[0]).unlink()
    lost = run.log("greet", map_index=0)
    assert "could not be read from the remote store. FileNotFoundError" in lost


def test_cleaning_logs_keeps_the_history(cluster, probe):
    run = probe.start(
        cluster, "with DAG(ID):\n    task(lambda: print('hi') or 7, task_id='only')()"
    )
    before = run.wait()
    clean = ("db", "clean", "--before", "2999-01-01", "--dag", probe.dag_id, "--logs-only", "--yes")
    assert "Deleted 1 log." in cluster.admin(*clean).out
    assert run.show() == before
    assert run.log("only") == "--- this log was deleted by `orchestrator db clean` ---\n"
    assert "Deleted 0 logs." in cluster.admin(*clean).out


def test_a_store_that_takes_no_files_is_named(orchestrator):
    env = {
        "AIRFLOW__LOGGING__REMOTE_LOGGING": "True",
        "AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER": "cloudwatch://group",
    }
    assert "REMOTE_LOGGING has no effect" in orchestrator("check", CASE, env=env).text
