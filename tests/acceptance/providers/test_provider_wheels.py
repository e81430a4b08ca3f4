"""The published provider packages, unchanged, do real work on a cluster."""

import base64
import json
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import psycopg2
import pytest
import requests
from support.cluster import Cluster
from support.command import CHECKOUT, Command, clean_environment, states, wait_for
from support.isolation import only_server_and_broker
from support.servers import LOOPBACK, HttpServer, SmtpServer

from workers.bundles.environments import Environments

HERE = Path(__file__).parent
NEWEST, OLDER = HERE / "dag_files" / "newest", HERE / "dag_files" / "older"
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "*"}

pytestmark = pytest.mark.timeout(900)  # the first run installs the packages


def connections(cluster, folder, ports, web, smtp):
    aws = {"endpoint_url": f"http://{LOOPBACK}:{ports['s3']}", "region_name": "us-east-1"}
    account = {"conn_type": "aws", "login": "fake-id", "password": "fake-key", "extra": aws}
    mail = {"disable_tls": True, "disable_ssl": True, "from_email": "shop@shop.test"}
    ssh = {"host": LOOPBACK, "port": ports["ssh"], "login": "ann", "password": "open-sesame"}
    trust = {"look_for_keys": False, "host_key": (folder / "host_key").read_text().strip()}
    return {
        "pg": cluster.postgres.url.rpartition("/")[0] + "/shop",
        "lite": {"conn_type": "sqlite", "host": str(folder / "lite.db")},
        "web": web.url,
        "slack": {"conn_type": "slackwebhook", "password": f"{web.url}/slack"},
        "smtp_default": {"conn_type": "smtp", "host": LOOPBACK, "port": smtp.port, "extra": mail},
        "aws_default": account,
        "backup": account,
        "box": {"conn_type": "ssh", **ssh, "extra": trust},
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory, environments, keep_environments):
    folder = tmp_path_factory.mktemp("providers")
    python = Environments(environments, print).python_for(NEWEST)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        command, variables = [python, HERE / "local_services.py"], clean_environment(**NO_CLOUD)
        others = stack.enter_context(subprocess.Popen(command, cwd=folder, env=variables, **pipes))
        web, smtp = stack.enter_context(HttpServer()), stack.enter_context(SmtpServer())
        web.answer("/hello", "hello")
        cluster = stack.enter_context(Cluster(folder / "cluster"))
        ports = json.loads(others.stdout.readline())
        with closing(psycopg2.connect(cluster.postgres.url)) as db:
            db.autocommit = True
            db.cursor().execute("CREATE DATABASE shop")
        listed = folder / "connections.json"
        listed.write_text(json.dumps(connections(cluster, folder, ports, web, smtp)))
        keep_environments(cluster.settings("worker")["ORCHESTRATOR_HOME"])
        docker = f"http://{LOOPBACK}:{ports['docker']}"
        moto = {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{ports['s3']}", **NO_CLOUD}
        cluster.with_workers("worker", DOCKER_URL=docker, **moto)
        cluster.cli("connections", "import", listed)
        cluster.submit(NEWEST)
        yield SimpleNamespace(cluster=cluster, folder=folder, web=web, smtp=smtp, moto=moto)


def results(run):
    tasks = run.wait()["tasks"]
    assert not {name: run.log(name) for name, task in tasks.items() if task["state"] == "failed"}
    return {name: task.get("return_value") for name, task in tasks.items()}


def test_sql_operators_fill_watch_and_copy_a_postgres_table(site):
    got = results(site.cluster.trigger("databases"))
    assert got["copied"] == [["kettle", 2], ["mug", 5]]
    assert (got["kinds"], got["decorated"]) == (["date", "Decimal"], [[5]])
    assert got["driver"] == ["psycopg", True], "Airflow 3's driver, imported once per worker"


def test_a_worker_with_no_route_to_postgres_runs_a_provider_and_a_trigger(site, keep_environments):
    cluster = site.cluster
    keep_environments(cluster.settings("isolated")["ORCHESTRATOR_HOME"])
    with only_server_and_broker(cluster) as prefix:
        cluster.with_workers("isolated", queues="isolated", prefix=prefix)
        got = results(run := cluster.trigger("isolated"))
        cluster.services["isolated"].stop()
    assert got == {"query": [[42]], "wait": "woken", "reaches_postgres": False}
    assert "isolated runs the trigger" in run.log("wait")


def test_an_airflow_2_file_gets_removed_names_and_psycopg2(site):
    assert results(site.cluster.trigger("removed_names")) == {
        "postgres": [["old style"]],
        "sqlite": [["sqlite"]],
        "http": "hello",
        "psycopg2": [[[1], [2]], "psycopg2"],
        "others": ["success", "SlackNotifier", "airflow.providers.http.operators.http"],
    }


def test_pinned_older_wheels_work_too(site):
    site.cluster.submit(OLDER)
    assert results(site.cluster.trigger("older_wheels")) == {
        "postgres": [[42]],
        "sqlite": [[48]],
        "http": "hello",
        "origins": ["airflow.providers.postgres.operators.postgres", "psycopg2"],
    }


def test_http_mail_and_slack_are_sent_by_the_providers_own_classes(site):
    site.web.answer("/ready", 404, 200)
    site.web.answer("/slack", "ok")
    got = results(site.cluster.trigger("messages"))
    assert (got["get"], got["deferred"], len(site.web.requests_to("/ready"))) == (
        "hello",
        "hello",
        2,
    )
    assert [origin.split(".")[2] for origin in got["origins"]] == ["http", "smtp"]
    wait_for(lambda: len(site.smtp.mails) == len(site.web.requests_to("/slack")) == 2)
    sent, notice = site.smtp.mails
    assert (sent.recipients, sent.html) == (["ann@shop.test"], "hello")
    assert "origins" in notice.message["Subject"]
    posted = [json.loads(request.body)["text"] for request in site.web.requests_to("/slack")]
    assert posted == ["slack", "messages ended"]


def test_a_deferred_s3_sensor_sees_what_a_transfer_writes(site):
    waiting = site.cluster.trigger("buckets")
    wait_for(lambda: "runs the trigger" in waiting.log("arrived"), "the sensor to defer")
    assert states(waiting.show())["arrived"] == "deferred"
    results(site.cluster.trigger("export"))
    got = results(waiting)
    assert got["read"] == ["product,quantity\nmug,5\n", ["marker", "rows.csv"]]
    assert got["setting"].startswith("airflow.providers.amazon."), "the provider's own default"


def test_object_storage_paths_reach_s3_and_pass_through_xcom_and_templates(site):
    run = site.cluster.trigger("object_paths")
    keys = ["done/orders.csv", "object_paths.csv", "streamed.csv"]
    assert results(run)["read"] == ["mug,5\n", 6, False, "aws_default", keys]


def test_secrets_come_from_vault_then_aws_and_then_the_cluster(site, keep_environments):
    def in_vault(path, **fields):
        site.web.answer(f"/v1/secret/data/{path}", {"data": {"data": fields, "metadata": {}}})

    site.web.answer("/v1/auth/token/lookup-self", {"data": {}})
    in_vault("connections/in_vault", conn_uri="mysql://bob:kept-by-vault@db.shop.test")
    in_vault("variables/colour", value="from vault")
    settings = {
        "AIRFLOW__WORKERS__SECRETS_BACKEND": (
            "airflow.providers.hashicorp.secrets.vault.VaultBackend"
        ),
        "AIRFLOW__WORKERS__SECRETS_BACKEND_KWARGS": json.dumps(
            {"url": site.web.url, "token": "fake-vault-token"}
        ),
        "AIRFLOW__SECRETS__BACKEND": (
            "airflow.providers.amazon.aws.secrets.secrets_manager.SecretsManagerBackend"
        ),
        "AIRFLOW__SECRETS__BACKEND_KWARGS": '{"region_name": "us-east-1"}',
        "AWS_ACCESS_KEY_ID": "fake-id",
        "AWS_SECRET_ACCESS_KEY": "fake-key",
    }
    keep_environments(site.cluster.settings("secrets")["ORCHESTRATOR_HOME"])
    site.cluster.with_workers("secrets", queues="secrets", **settings, **site.moto)
    got = results(run := site.cluster.trigger("stored_secrets"))
    site.cluster.services["secrets"].stop()
    assert got["read"] == [["mysql", "postgres", "sqlite"], ["from vault", "from aws", "7"]]
    assert "passwords: *** ***" in run.log("read") and "ERROR" not in run.log("read")


def test_a_file_goes_by_sftp_and_is_read_over_ssh(site, tmp_path):
    got = results(site.cluster.trigger("remote_files", {"folder": str(tmp_path)}))
    assert (tmp_path / "sent.py").read_text() == (NEWEST / "remote_files.py").read_text()
    assert (got["arrived"]["decorator_return_value"], base64.b64decode(got["count"])) == (
        "seen",
        b"from",
    )


def test_task_docker_returns_its_result_and_a_timeout_stops_the_container(site):
    tasks = site.cluster.trigger("containers").wait()["tasks"]
    assert tasks["scale"].get("return_value") == [3, 6, False], tasks
    assert "execution_timeout" in tasks["slow"]["reason"]
    assert (site.folder / "stopped").exists()


def test_the_example_archives_its_orders_however_often_it_runs(tmp_path, keep_environments):
    example = CHECKOUT / "dags" / "with_providers"
    orchestrator = Command(ORCHESTRATOR_HOME=keep_environments(tmp_path / "home"))
    for _ in range(2):
        run = orchestrator.run(example, "--connections", example / "connections.json", cwd=tmp_path)
        assert run["tasks"]["items_sold"]["return_value"] == [[7]]


def test_logs_go_to_s3_and_come_back_when_the_database_no_longer_has_them(site, keep_environments):
    cluster, s3 = site.cluster, site.moto["AWS_ENDPOINT_URL"]
    remote = {"LOGGING": "True", "BASE_LOG_FOLDER": "s3://logs/airflow", "LOG_CONN_ID": "backup"}
    settings = {f"AIRFLOW__LOGGING__REMOTE_{key}": value for key, value in remote.items()}
    keep_environments(cluster.settings("logging")["ORCHESTRATOR_HOME"])
    cluster.with_workers("logging", queues="logging", **settings, **site.moto)
    run = cluster.trigger("logged_to_s3", run_id="first")
    assert run.wait()["state"] == "success"
    wait_for(lambda: "NoSuchBucket" in run.log("greet"), "the first upload to fail")
    requests.put(f"{s3}/logs", timeout=30).raise_for_status()
    wait_for(lambda: cluster.sql("SELECT count(path) FROM remote_logs") == [(1,)])
    listing = requests.get(f"{s3}/logs", headers={"Authorization": "AWS fake-id:x"}, timeout=30)
    assert "airflow/dag_id=logged_to_s3/run_id=first/task_id=greet/attempt=1.log" in listing.text

    cluster.admin("db", "clean", "--before", "2999-01-01", "--logs-only", "--yes")
    assert "Grüße" in run.log("greet")
    cluster.services["logging"].stop()
