import json

import pytest
import requests
from support.command import write

from orchestrator.store.secrets.cipher import new_key


def test_the_frameworks_own_pages_are_not_served(cluster):
    for path in ("/docs", "/redoc", "/openapi.json"):
        assert requests.get(cluster.url + path).status_code == 404


def test_a_revoked_token_is_refused_at_once(cluster):
    token = cluster.cli(
        "tokens", "create", "short", "--role", "viewer", "--expires", "2h"
    ).out.strip()
    cluster.client(token)("dags", "list")
    cluster.cli("tokens", "revoke", "short")
    assert "revoked" in cluster.client(token)("dags", "list", code=2).err


def test_secrets_are_sealed_in_the_database_and_masked_wherever_they_are_shown(cluster, probe):
    cluster.cli("connections", "add", probe.dag_id, "--conn-uri", "postgres://me:pa55-of-db@db/x")
    cluster.cli("variables", "set", f"{probe.dag_id}_api_key", "k3y-of-api")
    body = """
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import BaseHook

        @task
        def leak():
            password = BaseHook.get_connection(ID).password
            os.write(1, password[:4].encode())
            time.sleep(0.4)
            os.write(1, password[4:].encode() + b"\\n")
            raise ValueError(f"cannot log in with {password}")

        with DAG(ID):
            leak()
            command = "echo {{ var.value.%s_api_key }}; env; echo" % ID
            BashOperator(task_id="shell", bash_command=command)
    """
    run = probe.start(cluster, body)
    shown = json.dumps([run.wait(), run.task("leak"), run.task("shell")])
    shown += run.log("leak") + run.log("shell") + cluster.cli("connections", "list", "--json").out
    shown += str(cluster.sql("SELECT * FROM connections") + cluster.sql("SELECT * FROM variables"))
    assert "cannot log in with ***" in shown and "echo ***" in shown and "PATH=" in shown
    for secret in (
        "pa55",
        "of-db",
        "k3y-of-api",
        cluster.key,
        cluster.postgres.url,
        cluster.redis.url,
    ):
        assert secret not in shown


@pytest.mark.parametrize("name", ["connections.json", "connections.yaml", "connections.env"])
def test_connections_come_back_whole_from_their_export(cluster, tmp_path, name):
    conn_id = name.replace(".", "_")
    uri = "postgres://me:p%40ss@db:5433/shop?sslmode=require"
    cluster.cli("connections", "add", conn_id, "--conn-uri", uri)
    before = cluster.cli("connections", "export").json[conn_id]
    cluster.cli("connections", "export", tmp_path / name)
    assert (tmp_path / name).stat().st_mode & 0o077 == 0
    cluster.cli("connections", "delete", conn_id)
    cluster.cli("connections", "import", tmp_path / name, "--overwrite")
    assert cluster.cli("connections", "export").json[conn_id] == before
    assert before["password"] == "p@ss"


def test_variables_and_pools_are_imported_as_airflow_exports_them(cluster, tmp_path):
    variables = {"plain/text": "ü", "structured": {"depth": 2}}
    cluster.cli("variables", "import", write(tmp_path / "v.json", "\ufeff" + json.dumps(variables)))
    assert cluster.cli("variables", "get", "plain/text").out == "ü\n"
    assert json.loads(cluster.cli("variables", "export").json["structured"]) == {"depth": 2}
    cluster.cli("variables", "delete", "plain/text")
    assert "plain/text" not in cluster.cli("variables", "list").out

    pools = {"imported": {"slots": 3, "description": "", "include_deferred": False}}
    cluster.cli("pools", "import", write(tmp_path / "p.json", json.dumps(pools)))
    assert cluster.cli("pools", "export").json["imported"]["slots"] == 3
    assert "must look like" in cluster.cli("pools", "import", tmp_path / "v.json", code=2).err
    cluster.cli("pools", "delete", "imported")


def test_the_key_can_be_rotated_and_service_logs_can_be_json(new_cluster):
    cluster = new_cluster()
    cluster.cli("variables", "set", "kept", "value")
    fresh = new_key()
    cluster.admin("db", "rotate-key", env={"ORCHESTRATOR_SECRET_KEY": f"{fresh},{cluster.key}"})
    assert "another ORCHESTRATOR_SECRET_KEY" in cluster.cli("variables", "get", "kept", code=2).err
    cluster.key = fresh
    server = cluster.start_server(ORCHESTRATOR_LOG_FORMAT="json")
    assert cluster.cli("variables", "get", "kept").out == "value\n"
    assert {json.loads(line)["level"] for line in server.output().splitlines()} == {"info"}
    assert cluster.health()["workers"] == "none takes work"
