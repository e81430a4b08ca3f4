"""`providers add` and `providers list`, in an environment that is thrown away."""

import json
import subprocess
import sys

import pytest
from support.command import CHECKOUT, clean_environment, write
from uv import find_uv_bin

QUERY = """
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    from airflow.sdk import DAG

    with DAG("query"):
        SQLExecuteQueryOperator(task_id="query", conn_id="lite", sql="SELECT 6 * 7")
"""


@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_command_in_the_error_installs_the_provider_and_not_airflow(tmp_path):
    variables = clean_environment(
        ORCHESTRATOR_HOME=tmp_path / "home",
        UV_SYSTEM_CERTS=1,
        AIRFLOW_CONN_LITE=json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "lite.db")}),
    )

    def call(*command):
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    venv, file = tmp_path / "venv", write(tmp_path / "work" / "query.py", QUERY)
    call(find_uv_bin(), "venv", "--python", sys.executable, venv).check_returncode()
    call(find_uv_bin(), "pip", "install", "--python", venv, "-e", CHECKOUT).check_returncode()
    program = venv / "bin" / "orchestrator"

    for provider in ("common-sql", "sqlite"):  # one to load the file, and one to run it
        failed = call(program, "run", file)
        assert f"`orchestrator providers add {provider}`" in failed.stdout + failed.stderr
        added = call(program, "providers", "add", provider)
        assert provider in added.stdout, added.stderr
    run = json.loads(call(program, "run", file, "--json").stdout)
    assert run["tasks"]["query"]["return_value"] == [[42]]
    listed = json.loads(call(program, "providers", "list", "--json").stdout)
    assert [each["name"] for each in listed] == ["common-compat", "common-sql", "sqlite"]
    installed = (path.name for path in venv.glob("lib/*/site-packages/apache_airflow*"))
    assert all(name.startswith("apache_airflow_providers_") for name in installed)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("postgress", "Did you mean 'postgres'?"),
        ("standard", "is built in"),
        ("apache-airflow==2.11.2", "is built in"),
        ("amazon --upgrade", "is not a provider's name"),
    ],
)
def test_a_name_that_is_no_provider_is_refused(orchestrator, name, said):
    assert said in orchestrator("providers", "add", name, code=2).err
