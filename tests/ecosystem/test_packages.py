"""Published packages that are built on Airflow install as a bundle's requirements, and load."""

import json
import subprocess
import sys

import pytest
from support.command import CASES, CHECKOUT, Command, clean_environment, write
from test_cosmos import with_kept_environments
from uv import find_uv_bin

QUIET = json.loads((CASES / "cosmos" / "settings.json").read_text()) | {
    "AIRFLOW__DAG_FACTORY__ENABLE_TELEMETRY": "False",
    "AWS_EC2_METADATA_DISABLED": "true",
}
ASSET_MODULES = ("apache.kafka", "ftp", "microsoft.mssql", "mongo", "oracle", "trino")
PROVIDERS = f"""
from importlib import import_module
from airflow import DAG
from airflow.providers.common.compat.assets import Asset, AssetDetails, expand_alias_to_assets
from airflow.providers.common.io.operators.file_transfer import FileTransferOperator
from airflow.providers.sendgrid.utils.emailer import send_email
from airflow.providers.trino.hooks.trino import TrinoHook, generate_trino_client_info
for provider in {ASSET_MODULES}:
    import_module(f"airflow.providers.{{provider}}.assets.{{provider.split('.')[-1]}}")
assert "dag_id" in generate_trino_client_info()
with DAG("it"):
    FileTransferOperator(task_id="task", src="a", dst="b", outlets=[Asset("trino://h:1/a/b/c")])
"""
OLDER_COSMOS = f"""
from datetime import datetime
from cosmos import DbtDag, LoadMode, ProfileConfig, ProjectConfig, RenderConfig  # for airflow
project = "{CASES}/cosmos/shop"
dag = DbtDag(
    dag_id="it",
    start_date=datetime(2024, 1, 1),
    project_config=ProjectConfig(project),
    profile_config=ProfileConfig("shop", "dev", f"{{project}}/profiles.yml"),
    render_config=RenderConfig(load_method=LoadMode.CUSTOM),
)
"""
DAG_FACTORY = """
import dagfactory  # makes airflow DAGs
task = {"operator": "airflow.operators.bash.BashOperator", "bash_command": "true"}
it = {"default_args": {"start_date": "2024-01-01"}, "schedule_interval": "@daily"}
dagfactory.DagFactory(config={"it": it | {"tasks": {"task": task}}}).generate_dags(globals())
"""
ASTRONOMER = """
from airflow import DAG
from astronomer.providers.core.sensors.filesystem import FileSensorAsync
from astronomer.providers.snowflake.hooks import sql_api_generate_jwt
with DAG("it"):
    FileSensorAsync(task_id="task", filepath="ready")
"""
CLICKHOUSE = """
from airflow import DAG
from airflow_clickhouse_plugin.operators.clickhouse import ClickHouseOperator
with DAG("it"):
    ClickHouseOperator(task_id="task", sql="SELECT 1")
"""
NAMES = [*(name.replace(".", "-") for name in ASSET_MODULES), "common-io", "sendgrid"]
BUNDLES = {
    "providers": (" ".join(f"apache-airflow-providers-{name}" for name in NAMES), PROVIDERS, "23"),
    "cosmos-1.8": ("astronomer-cosmos==1.8.2", OLDER_COSMOS, "2"),
    "cosmos-1.4": ("astronomer-cosmos==1.4.3", OLDER_COSMOS, "2"),
    "dag-factory": ("dag-factory==0.23.0", DAG_FACTORY, "2"),
    "astronomer-providers": ("astronomer-providers", ASTRONOMER, "2"),
    "clickhouse": ("airflow-clickhouse-plugin", CLICKHOUSE, "23"),
}

pytestmark = pytest.mark.timeout(900)


@pytest.mark.parametrize("name", BUNDLES)
def test_a_dag_that_uses_the_package_loads(name, tmp_path):
    requirements, text, versions = BUNDLES[name]
    write(tmp_path / "bundle" / "requirements.txt", "\n".join(requirements.split()))
    write(tmp_path / "bundle" / "it.py", text)
    home = with_kept_environments(tmp_path / "home")
    orchestrator = Command(ORCHESTRATOR_HOME=home, AIRFLOW__COSMOS__CACHE_DIR=tmp_path, **QUIET)
    for option in ([], *(["--airflow", version] for version in versions)):
        report = orchestrator("check", tmp_path / "bundle", *option, "--json").json
        assert report["dags"]["it"]["tasks"]


def test_providers_add_takes_a_package_only_if_it_depends_on_airflow(tmp_path):
    variables = clean_environment(ORCHESTRATOR_HOME=tmp_path / "home", UV_SYSTEM_CERTS=1)

    def call(*command):
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    venv = tmp_path / "venv"
    call(find_uv_bin(), "venv", "--python", sys.executable, venv).check_returncode()
    call(find_uv_bin(), "pip", "install", "--python", venv, "-e", CHECKOUT).check_returncode()
    program = venv / "bin" / "orchestrator"
    assert "no such package that depends on" in call(program, "providers", "add", "tqdm").stderr
    added = call(program, "providers", "add", "airflow-clickhouse-plugin")
    assert "airflow-clickhouse-plugin" in added.stdout.partition("Added")[2], added.stderr
    assert call(program, "check", write(tmp_path / "work" / "it.py", CLICKHOUSE)).returncode == 0
    assert not list(venv.glob("lib/*/site-packages/apache_airflow-*"))
