"""Secrets backends: Airflow's order of search, rotation, masking, and what goes wrong."""

import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.cluster import Cluster
from support.command import CASES, wait_for, write

RECORDED = CASES / "secrets"
SETTINGS = json.loads((RECORDED / "settings.json").read_text())
LOCAL = "airflow.secrets.local_filesystem.LocalFilesystemBackend"
READS_REGION = """
from airflow.sdk import DAG, Variable, task
with DAG("region"):
    @task
    def strict(): return Variable.get("region")
    @task
    def lenient(): return Variable.get("region", "default")
    strict(), lenient()
"""


def assert_as_recorded(run, case, version):
    recorded = json.loads((RECORDED / f"{case}.airflow{version}.json").read_text())
    for name, task in recorded["tasks"].items():
        assert task.items() <= run["tasks"][name].items(), name
    assert run["state"] == recorded["state"]


def local(path, **more):
    arguments = json.dumps({"variables_file_path": str(path)})
    return {
        "AIRFLOW__SECRETS__BACKEND": LOCAL,
        "AIRFLOW__SECRETS__BACKEND_KWARGS": arguments,
    } | more


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("version", "23")
@pytest.mark.parametrize("case", SETTINGS)
def test_run_gives_the_recorded_result(orchestrator, case, version):
    environment = SETTINGS[case] | {"SECRET_FILES": RECORDED}
    run = orchestrator.run(RECORDED / f"{case}.py", "--airflow", version, env=environment)
    assert_as_recorded(run, case, version)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    shutil.copytree(RECORDED, files := folder / "files")
    with Cluster(folder / "cluster", SECRET_FILES=files) as cluster:
        yield SimpleNamespace(cluster=cluster, files=files)


def test_a_cluster_gives_the_recorded_result_of_a_backend_in_the_bundle(site):
    cluster = site.cluster.with_workers("worker", **SETTINGS["own_backend"])
    cluster.cli("variables", "set", "both", "cluster")
    cluster.submit(RECORDED, "--airflow", "3", "--name", "cases")
    run = cluster.trigger("own_backend")
    assert_as_recorded(shown := run.wait(), "own_backend", 3)
    assert "failed on the variable 'broken': TimeoutError: the vault is" in run.log("variables")
    assert "TimeoutError: the vault is sealed" in shown["tasks"]["missing"]["reason"]


def test_the_next_task_sees_a_rotated_secret_that_is_never_shown_or_stored(site):
    def rotate(token, password):
        write(site.files / "variables.yaml", f"api_token: {token}")
        write(site.files / "connections.env", f"shop=postgres://ann:{password}@db.shop.test")

    cluster = site.cluster.with_workers("worker", queues="default,files", **SETTINGS["local_files"])
    cluster.submit(RECORDED / "local_files.py", "--airflow", "2", "--name", "cases")
    assert_as_recorded(cluster.trigger("local_files").wait(), "local_files", 2)
    rotate("token-number-0", "password-number-0")
    cluster.submit(Path(__file__).with_name("dag_files"))
    for number in range(2):
        rotate(token := f"token-number-{number}", password := f"password-number-{number}")
        tasks = (run := cluster.trigger("rotating")).wait()["tasks"]
        assert tasks["read"]["return_value"] == [digest(token), digest(token), digest(password)]
        assert tasks["trigger"]["return_value"] == digest(password)
        assert tasks["fails"]["reason"] == "PermissionError: *** was refused"
        assert "the secret is ***" in run.log("read") and "the secret is ***" in run.log("trigger")
        assert run.log("programs").count("***") == 2
        noted = site.files / "callback"
        wait_for(lambda: noted.exists() and noted.read_text() == digest(token))  # noqa: B023
    for (table,) in cluster.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        rows = str(cluster.sql(f'SELECT t::text FROM "{table}" t'))
        assert "-number-" not in rows and b"-number-".hex() not in rows, table


def test_an_outage_leaves_no_run_green_without_its_tasks_and_loses_no_alert(site, tmp_path):
    alerted = tmp_path / "alerted"
    tables = f"""
        from pathlib import Path
        from airflow.sdk import DAG, Variable, task
        def alert(context):
            Path({str(alerted)!r}, context["ti"].task_id).touch()
        Variable.get("note", "")
        with DAG("tables", default_args={{"queue": "tables", "on_failure_callback": alert}}):
            for name in ["start", *Variable.get("tables", ["none"])]:
                task(lambda: None, task_id=name)()
    """
    write(tmp_path / "dags" / "tables.py", tables)
    store = write(tmp_path / "store.json", contents := '{"tables": ["orders"]}')
    alerted.mkdir()
    cluster = site.cluster.with_workers("worker", queues="default,tables", **local(store))
    cluster.submit(tmp_path / "dags", "--name", "tables")
    store.unlink()
    cluster.cli("variables", "set", "note", "which has the file loaded again")
    wait_for(lambda: "store.json cannot be read" in cluster.cli("dags", "list", "--json").out)
    run = cluster.trigger("tables").wait()
    assert (run["state"], sorted(run["tasks"])) == ("failed", ["orders", "start"])
    assert "store.json cannot be read" in run["tasks"]["orders"]["reason"]
    wait_for(lambda: cluster.sql("SELECT 1 FROM jobs WHERE kind = 'callbacks' AND refusals > 0"))
    write(store, contents)
    wait_for((alerted / "orders").exists)


def test_a_secret_in_an_assets_uri_is_refused_and_a_common_word_is_not(new_folder):
    def file(dag_id, asset, variable):
        uri = f"'https://shop.test/report?k=' + Variable.get({variable!r})"
        return f"from airflow.sdk import *\ndag = DAG({dag_id!r}, schedule={asset}(uri={uri}))"

    files = {
        "own.py": file("own", "Asset", "api_token"),
        "ref.py": file("ref", "Asset.ref", "api_token"),
        "word.py": file("word", "Asset", "password"),
    }
    values = {"AIRFLOW_VAR_API_TOKEN": "open-sesame", "AIRFLOW_VAR_PASSWORD": "postgres"}
    checked = new_folder(files).check(code=2, **values)
    assert list(checked["dags"]) == ["word"] and len(checked["errors"]) == 2
    assert all("report?k=*** holds a secret" in each["message"] for each in checked["errors"])


def test_the_workers_backend_comes_first_and_the_other_after_the_environment(new_folder):
    body = "def read(): return [Variable.get(key) for key in 'abc']"
    folder = new_folder(
        {
            "order.py": f"from airflow.sdk import *\nwith DAG('d'):\n @task\n {body}\n read()",
            "workers.json": '{"a": "workers"}',
            "servers.json": '{"a": "servers", "b": "servers", "c": "servers"}',
        }
    )
    environment = local(
        folder.path / "servers.json",
        AIRFLOW__WORKERS__SECRETS_BACKEND=LOCAL,
        AIRFLOW__WORKERS__SECRETS_BACKEND_KWARG__VARIABLES_FILE_PATH=folder.path / "workers.json",
        AIRFLOW_VAR_A="environment",
        AIRFLOW_VAR_B="environment",
    )
    assert folder.results(".", **environment) == {"read": ["workers", "environment", "servers"]}


def test_a_backend_may_look_up_its_own_credentials(new_folder):
    backend = """
        from airflow.sdk import Variable
        from airflow.secrets import BaseSecretsBackend
        class Backend(BaseSecretsBackend):
            def __init__(self): self.user = Variable.get("user")
            def get_variable(self, key): return f"{self.user} at {Variable.get(key)}"
    """
    folder = new_folder({"dags/region.py": READS_REGION, "plugins/mine.py": backend})
    environment = {"AIRFLOW_VAR_USER": "ann", "AIRFLOW_VAR_REGION": "eu"}
    found = folder.results("dags", AIRFLOW__SECRETS__BACKEND="mine.Backend", **environment)
    assert found["strict"] == "ann at eu"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{'variables_file_path': 'x'}", "BACKEND_KWARGS is not valid JSON"),
        ('{"variable_file": "x"}', "unexpected keyword argument 'variable_file'"),
    ],
)
def test_wrong_arguments_stop_the_load(new_folder, arguments, cause):
    environment = local("", AIRFLOW__SECRETS__BACKEND_KWARGS=arguments)
    (error,) = new_folder({"region.py": READS_REGION}).check(code=2, **environment)["errors"]
    assert cause in error["message"]


def test_a_file_that_loads_without_its_backend_gets_a_warning(new_folder):
    folder = new_folder({"region.py": READS_REGION + "Variable.get('size', 1)\n"})
    environment = local(folder.path / "open-sesame" / "gone.json", AIRFLOW_VAR_TOKEN="open-sesame")
    (warning,) = folder.check(code=0, **environment)["warnings"]
    assert "open-sesame" not in warning["message"]
    assert warning["code"] == "secrets-backend" and "gone.json cannot be read" in warning["message"]


def test_the_warning_of_a_broken_plugin_has_no_secret(new_folder):
    plugin = "from airflow.sdk import Variable\nraise OSError(Variable.get('api_token'))"
    files = {"dags/region.py": READS_REGION, "plugins/pager.py": plugin}
    folder = new_folder(files | {"v.json": '{"api_token": "open-sesame"}'})
    (warning,) = folder.check(code=0, **local(folder.path / "v.json"))["warnings"]
    assert "OSError: ***" in warning["message"]
