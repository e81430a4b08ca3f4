"""Listeners, policies, links and XCom backends do what they did in real Airflow."""

import shutil

import pytest
from support import plugin_projects
from support.cluster import Cluster
from support.command import write
from support.plugin_projects import FOLDER

PROJECTS = ("listeners", "policies", "xcom_backend")


@pytest.mark.parametrize(
    ("name", "version"), [("listeners", "2"), ("policies", "3"), ("xcom_backend", "3")]
)
def test_run_gives_the_recorded_result(orchestrator, name, version, tmp_path):
    plugin_projects.assert_runs_locally_as_recorded(orchestrator, FOLDER / name, version, tmp_path)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        for name, slots in plugin_projects.POOLS.items():
            cluster.cli("pools", "set", name, slots)
        yield cluster


def start_worker_for(site, name, out):
    if name in site.consuming():
        return
    for other in site.consuming():
        site.retire(other)
    site.with_workers(name, **plugin_projects.settings_of(FOLDER / name, out))


@pytest.mark.parametrize("name", PROJECTS)
def test_a_cluster_gives_the_recorded_results(site, name, out):
    start_worker_for(site, name, out)
    for version in "23":
        for run in plugin_projects.assert_runs_on_cluster_as_recorded(
            site, FOLDER / name, version, out
        ):
            site.cli("dags", "delete", run.dag_id, "--yes")


def test_a_secret_in_a_stored_value_is_masked_downstream_and_not_kept(site, out, tmp_path):
    dag = """
        from airflow.sdk import DAG, Variable, task

        with DAG("passed_on"):
            fetch = task(lambda: [(1, f"key={Variable.get('api_key')};")], task_id="fetch")
            task(lambda rows: print(rows[0][1].split("=")), task_id="show")(fetch())
    """
    start_worker_for(site, "xcom_backend", out)
    site.cli("variables", "set", "api_key", "a-key-to-hide")
    shutil.copytree(FOLDER / "xcom_backend" / "plugins", tmp_path / "plugins")
    site.submit(write(tmp_path / "dags" / "passed_on.py", dag).parent, "--name", "passed_on")
    run = site.trigger("passed_on")
    assert run.wait()["state"] == "success"
    assert "['key', '***;']" in run.log("show")
    assert not site.sql("SELECT 1 FROM xcoms WHERE strpos(xcoms::text, 'a-key-to-hide') > 0")


def test_a_file_is_loaded_before_each_run_if_a_plugin_that_it_imports_reads(site, out, new_folder):
    plugin = "from airflow.plugins_manager import AirflowPlugin\n"
    plugin += "class Plugin(AirflowPlugin): name = __name__\n"
    dag = "from airflow.sdk import DAG\ndag = DAG(__file__.split('/')[-1][:-3])\n"
    files = {
        "plugins/a_first.py": f"{plugin}import shops",
        "plugins/b_second.py": f"{plugin}import shops",
        "plugins/shops.py": "import os\nSHOPS = os.listdir('/tmp')",
        "dags/importing.py": f"{dag}import b_second",
        "dags/not_importing.py": dag,
    }
    start_worker_for(site, "xcom_backend", out)
    site.submit(new_folder(files).path / "dags", "--name", "reading")
    latest = "SELECT outside_files FROM versions ORDER BY id DESC LIMIT 1"
    assert site.sql(latest) == [('{"importing.py": "outside"}',)]


def test_clearing_a_task_has_the_backend_purge_what_it_stored(site, out):
    start_worker_for(site, "xcom_backend", out)
    (run,) = plugin_projects.assert_runs_on_cluster_as_recorded(
        site, FOLDER / "xcom_backend", "3", out
    )
    shown = {"return_value": "files://stored.numbers.-1.return_value"}
    assert run.task("numbers")["xcom"] == shown
    site.cli("tasks", "clear", *run.ids, "numbers", "--downstream", "--yes")
    assert run.wait()["state"] == "success"
    assert run.task("numbers")["xcom"] == shown
    journal = plugin_projects.observed(out)["journal"]
    assert '["return_value", "files://stored.numbers.-1.return_value"]' in journal["purged"]
    assert '["return_value", "files://stored.double.1.return_value"]' in journal["purged"]
    assert len(journal["total[-1]"]) == 2 and len(set(journal["total[-1]"])) == 1
