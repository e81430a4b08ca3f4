"""Listeners and policies that are installed on the workers, beside a bundle that has its own."""

import pytest
from playwright.sync_api import expect
from support.browser import chromium, log_in
from support.cluster import Cluster
from support.command import wait_for, write
from support.plugin_projects import lines_of

LISTENER = """
    import json, os, time
    from airflow.listeners import hookimpl
    from airflow.plugins_manager import AirflowPlugin

    def note(*entry):
        with open(os.environ["JOURNAL"], "a") as journal:
            journal.write(json.dumps(entry, default=str) + "\\n")

    class Pager:
        @hookimpl
        def on_task_instance_success(self, previous_state, task_instance):
            note(task_instance.dag_id, task_instance.task_id, "success", previous_state)

        @hookimpl
        def on_task_instance_failed(self, previous_state, task_instance, error):
            note(task_instance.dag_id, task_instance.task_id, "failed", previous_state, error)

        @hookimpl
        def on_dag_run_running(self, dag_run):
            note(dag_run.dag_id, "running")

        @hookimpl
        def on_dag_run_success(self, dag_run):
            note(dag_run.dag_id, "success")

        @hookimpl
        def on_dag_run_failed(self, dag_run, msg):
            note(dag_run.dag_id, "failed", msg)

        @hookimpl
        def on_new_dag_import_error(self, filename, stacktrace):
            note(filename, "new", stacktrace)

        @hookimpl
        def on_existing_dag_import_error(self, filename):
            note(filename, "existing")

        @hookimpl
        def on_dataset_created(self, dataset):
            note(dataset.uri, "created", dataset.extra)

        @hookimpl
        def on_asset_event_emitted(self, asset_event):
            note(asset_event.asset.uri, "updated", asset_event.extra, asset_event.source_dag_id)

    class Platform(AirflowPlugin):
        name, listeners = "platform", [Pager()]
"""
ON_WORKERS = {
    "pager-1.0.dist-info/METADATA": "Name: pager\nVersion: 1.0",
    "pager-1.0.dist-info/entry_points.txt": "[airflow.plugins]\npager = pager:Platform",
    "pager.py": LISTENER,
    "airflow_local_settings.py": """
        def task_policy(task):
            task.owner = "platform"

        def task_instance_mutation_hook(task_instance, dag_run):
            if task_instance.task_id == "refused":
                raise ValueError("no budget")
            if task_instance.dag_id == "routed":
                task_instance.queue = "retries" if task_instance.try_number else "default"
                task_instance.pool = dag_run.conf["pool"]
            if task_instance.dag_id == "chained":
                task_instance.max_tries += 1 + dag_run.clear_number
    """,
}
BUNDLE = {
    "config/airflow_local_settings.py": """
        def task_policy(task):
            task.owner, task.doc = "team", "seen by the team's policy"
    """,
    "plugins/pager.py": """
        import time
        from airflow.listeners import hookimpl
        from airflow.plugins_manager import AirflowPlugin

        class Faulty:
            @hookimpl
            def on_task_instance_running(self, task_instance):
                if task_instance.dag_id == "disturbed":
                    time.sleep(600)

            @hookimpl
            def on_task_instance_success(self, task_instance):
                raise SystemExit("a bug in the listener")

            @hookimpl
            def on_asset_alias_created(self, asset_alias):
                pass

            @hookimpl
            def on_dag_run_fialed(self, dag_run):
                pass

        class Impostor(AirflowPlugin):
            name = "platform"

        class Own(AirflowPlugin):
            name, listeners = "own", [Faulty()]
    """,
    "dags/team.py": """
        import os, signal, time
        from datetime import timedelta
        from airflow.sdk import *

        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

        print("chatter as the file loads")

        with DAG("chained"):
            same = {"trigger_run_id": "a:b", "logical_date": "{{ logical_date }}"}
            chain(
                TriggerDagRunOperator(task_id="start", trigger_dag_id="plain", **same),
                ExternalTaskSensor(task_id="wait", external_dag_id="plain", poke_interval=0.1),
                task(lambda ti=None: [ti.max_tries, ti.dag_run.clear_number], task_id="last")(),
            )

        with DAG("disturbed"):

            @task
            def work(task=None):
                from airflow.listeners.listener import get_listener_manager

                registry = get_listener_manager().pm
                registry.unregister(next(p for p in registry.get_plugins() if "Pager" in repr(p)))
                return [task.owner, task.doc]

            work()

        with DAG("dying"):
            task(lambda: os.kill(os.getpid(), signal.SIGKILL), task_id="killed")()
            task(lambda: 1, task_id="refused")()

        with DAG("slow"):
            wait = task(lambda: time.sleep(600))
            wait.override(task_id="first")() >> wait.override(task_id="then")()

        with DAG("routed"):
            rule = RetryRule(ConnectionError, retry_delay=timedelta(0), reason="the shop is busy")

            @task(retries=1, retry_policy=ExceptionRetryPolicy([rule]))
            def flaky(ti=None):
                if ti.try_number == 1:
                    raise ConnectionError("refused")
                return [ti.queue, ti.pool]

            flaky()

        class Link(BaseOperatorLink):
            name = ""

            def __init__(self, name, address):
                self.name, self.address = name, address

            def get_link(self, operator, *, ti_key):
                return self.address(get_current_context()["ti"])

        class Submit(BaseOperator):
            operator_extra_links = [
                Link("<b>Job</b>", lambda ti: f"https://jobs.example/{ti.xcom_pull('submit')}"),
                Link("Signed", lambda ti: f"https://x.example/?key={Variable.get('api_key')}"),
                Link("Script", lambda ti: "javascript:alert(1)"),
                Link("Broken", lambda ti: 1 / 0),
            ]

            def execute(self, context):
                return 17

        with DAG("reader", schedule=[Asset("orders", extra={"owner": "sales"})]):
            task(lambda: 1, task_id="read")()

        with DAG("with_links"):
            Submit(task_id="submit")
    """,
}
PLAIN = """
    from airflow.sdk import DAG, task

    with DAG("plain"):
        task(lambda: 1, task_id="work")()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, new_folder):
    """The plain bundle is submitted, and runs, before anything is installed on the workers."""
    folder = tmp_path_factory.mktemp("platform")
    with Cluster(folder) as cluster:
        cluster.with_workers("bare").submit(write(folder / "plain" / "plain.py", PLAIN))
        (jobs_before,) = cluster.sql("SELECT last_value FROM jobs_id_seq")
        assert cluster.trigger("plain").wait()["state"] == "success"
        cluster.needed_no_job = cluster.sql("SELECT last_value FROM jobs_id_seq") == [jobs_before]
        cluster.retire("bare")
        cluster.settings_of_workers = {
            "PYTHONPATH": new_folder(ON_WORKERS).path,
            "JOURNAL": folder / "journal",
            "ORCHESTRATOR_LISTENER_SECONDS": 1,
            "AIRFLOW_VAR_API_KEY": "a-key-to-hide",
        }
        cluster.with_workers("equipped", **cluster.settings_of_workers)
        cluster.said = cluster.submit(new_folder(BUNDLE).path / "dags").text
        yield cluster


def heard(site, dag_id):
    wait_for(lambda: not site.sql("SELECT 1 FROM jobs"), "the listeners")
    return [rest for subject, *rest in lines_of(site.folder / "journal") if subject == dag_id]


def test_a_project_without_listeners_needs_no_job(site):
    assert site.needed_no_job


def test_a_listener_that_is_installed_after_a_submission_hears_its_runs(site):
    site.trigger("plain").wait()
    entries = heard(site, "plain")
    assert [each for each in entries if len(each) == 1] == [["running"], ["success"]]
    assert ["work", "success", "running"] in entries


def test_a_bundle_hides_nothing_and_its_faulty_listener_changes_nothing(site):
    run = site.trigger("disturbed")
    result = run.wait()["tasks"]["work"]
    assert result["return_value"] == ["platform", "seen by the team's policy"]
    assert ["work", "success", "running"] in heard(site, "disturbed")
    assert "still running after 1 s" in run.log("work")
    assert "a bug in the listener" in run.log("work")


def test_a_submission_names_what_is_never_called(site):
    assert "another plugin is named 'platform'" in site.said
    assert "on_asset_alias_created of the plugin 'own' has no effect" in site.said
    assert "Did you mean 'on_dag_run_failed'?" in site.said


def test_attempts_that_could_not_report_themselves_are_heard_once(site):
    tasks = site.trigger("dying").wait()["tasks"]
    assert "task_instance_mutation_hook" in tasks["refused"]["reason"]
    first, *of_tasks, last = heard(site, "dying")
    assert (first, last) == (["running"], ["failed", "task_failure"])
    killed, refused = sorted(of_tasks)
    assert killed[:3] == ["killed", "failed", "running"] and "SIGKILL" in killed[3]
    assert refused[:2] == ["refused", "failed"] and "no budget" in refused[3]


def test_marks_and_cancels_are_heard_once(site):
    run = site.trigger("slow")
    run.wait_for("first", state="running")
    site.cli("tasks", "mark", *run.ids, "first", "success", "--yes")
    run.wait_for("then", state="running")
    site.cli("runs", "cancel", *run.ids)
    run.wait()
    wait_for(lambda: not site.sql("SELECT 1 FROM task_instances WHERE claim IS NOT NULL"))
    assert heard(site, "slow") == [
        ["running"],
        ["first", "success", None],
        ["then", "failed", "running", "cancelled by admin"],
        ["failed", "Dag Run's state was manually set to `failed`."],
    ]


def test_new_assets_and_updates_from_outside_are_heard(site):
    site.cli("assets", "update", "orders", "--extra", '{"rows": 3}')
    assert heard(site, "orders") == [
        ["created", {"owner": "sales"}],
        ["updated", {"rows": 3, "from_rest_api": True}, None],
    ]


def test_a_mutation_hook_routes_each_try_and_a_retry_policy_gives_its_reason(site):
    run = site.trigger("routed", {"pool": "by_conf"})
    wait_for(lambda: "the pool 'by_conf' does not exist" in run.explain("flaky"))
    site.cli("pools", "set", "by_conf", 1)
    wait_for(lambda: "no worker serves the queue 'retries'" in run.explain("flaky"))
    site.with_workers("spare", queues="retries", **site.settings_of_workers)
    assert run.wait()["tasks"]["flaky"]["return_value"] == ["retries", "by_conf"]
    first, second = run.task("flaky")["attempts"]
    assert (first["worker"], second["worker"]) == ("equipped", "spare")
    assert first["reason"].endswith("(its retry policy asks for a retry in 0 s: the shop is busy)")


@pytest.fixture(scope="module")
def chained(site):
    site.sql(
        "CREATE TABLE asked AS SELECT * FROM jobs WITH NO DATA;"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN INSERT INTO asked SELECT NEW.*; RETURN NEW; END';"
        "CREATE TRIGGER noted AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION note()"
    )
    site.cli("dags", "unpause", "plain")
    run = site.trigger("chained")
    assert run.wait()["state"] == "success"
    return run


def test_one_quiet_job_applies_a_mutation_hook_to_a_whole_run(site, chained):
    asked = [row for (row,) in site.sql("SELECT asked::text FROM asked") if "overrides" in row]
    assert len([row for row in asked if "chained" in row]) == 1
    assert chained.task("last")["xcom"]["return_value"] == [1, 0]
    assert heard(site, "chained") and "chatter" not in site.services["equipped"].output()


def test_a_run_that_is_cleared_after_its_end_gets_the_next_number(site, chained):
    site.cli("tasks", "clear", *chained.ids, "last", "--yes")
    assert chained.wait()["tasks"]["last"]["return_value"] == [1, 1]


def test_tasks_link_to_the_dags_that_they_start_and_wait_for(site, chained):
    page = f"{site.url}/dags/plain"
    assert chained.task("start")["links"] == {"Triggered DAG": f"{page}/runs/a%3Ab"}
    assert chained.task("wait")["links"] == {"External DAG": page}


def test_a_file_that_stops_loading_is_heard_without_its_secrets(site, tmp_path):
    dag = f"""
        import os
        from airflow.sdk import DAG, Variable

        dag = DAG("fragile")
        assert not os.path.exists("{tmp_path}/gone"), Variable.get("api_key")
    """
    site.submit(write(tmp_path / "fragile" / "fragile.py", dag))
    write(tmp_path / "gone", "")
    for _ in range(2):
        site.trigger("fragile").wait()
    first, second, *_ = heard(site, "fragile.py")
    assert first[0] == "new" and "AssertionError: ***" in first[1]
    assert second == ["existing"]


def test_only_safe_links_are_shown_and_they_hold_no_secret(site):
    run = site.trigger("with_links")
    assert run.wait()["state"] == "success"
    links = {"<b>Job</b>": "https://jobs.example/17", "Signed": "https://x.example/?key=***"}
    assert run.task("submit")["links"] == links
    assert "https://jobs.example/17" in site.cli("tasks", "show", *run.ids, "submit").out
    assert "'Script' is left out" in run.log("submit") and "ZeroDivision" in run.log("submit")
    with chromium() as browser:
        page = log_in(browser.new_page(), site)
        page.goto(f"{site.url}{run.route}?task=submit")
        link = page.get_by_role("link", name="<b>Job</b>")
        expect(link).to_have_attribute("href", "https://jobs.example/17", timeout=30_000)
