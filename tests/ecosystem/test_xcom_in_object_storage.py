"""The common-io provider's XCom backend, unchanged, on local files and on S3 as moto serves it."""

import json
import subprocess
from pathlib import Path

import pytest
import requests
from support.command import clean_environment, wait_for, write
from support.ports import free_port
from support.servers import LOOPBACK

from workers.bundles.environments import Environments

REQUIREMENTS = """
    apache-airflow-providers-amazon[s3fs]==9.39.0
    apache-airflow-providers-common-io==1.11.2
    moto[s3]==5.2.7
    flask
    flask-cors
"""
DAG = """
    from datetime import date, timedelta
    from airflow import DAG
    from airflow.decorators import task

    with DAG("large", schedule=None):

        @task
        def rows():
            return [{"day": date(2024, 3, day), "text": "x" * 100} for day in (1, 2, 3)]

        @task
        def widen(row):
            return (row["day"].day, row["text"] * 2)

        @task(retries=1, retry_delay=timedelta(0))
        def total(pairs, ti=None):
            if ti.try_number == 1:
                ti.xcom_push("draft", "y" * 100)
                raise ConnectionError
            return sum(day * len(text) for day, text in pairs)

        total(widen.expand(row=rows()))
"""
MODULE = "airflow.providers.common.io.xcom.backend"
BACKEND = {
    "AIRFLOW__CORE__XCOM_BACKEND": f"{MODULE}.XComObjectStorageBackend",
    "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD": "50",
    "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_COMPRESSION": "gzip",
    "AWS_EC2_METADATA_DISABLED": "true",
    "no_proxy": "*",
}
PATH = "AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def project(new_folder):
    return new_folder({"large.py": DAG, "requirements.txt": REQUIREMENTS}).path


@pytest.mark.parametrize("version", "23")
def test_large_values_go_to_files_and_are_purged_by_a_retry(
    orchestrator, project, version, tmp_path
):
    settings = BACKEND | {PATH: f"file://{tmp_path}"}
    tasks = orchestrator.run(project, "--airflow", version, env=settings)["tasks"]
    assert tasks["total"]["return_value"] == 1200
    assert tasks["rows"]["return_value"].startswith(f"file://{tmp_path}/large/")
    assert sorted(file.parent.name for file in tmp_path.rglob("*.gz")) == ["rows", *["widen"] * 3]


@pytest.fixture
def s3(orchestrator, project):
    environments = Path(orchestrator.variables["ORCHESTRATOR_HOME"], "cache", "environments")
    python, port = Environments(environments, print).python_for(project), free_port()
    command = [python, "-m", "moto.server", "-H", LOOPBACK, "-p", str(port)]
    with subprocess.Popen(command, env=clean_environment(), stderr=subprocess.DEVNULL) as moto:
        url = f"http://{LOOPBACK}:{port}"
        wait_for(lambda: _makes_bucket(f"{url}/results"), "moto")
        yield url
        moto.kill()


def _makes_bucket(url):
    try:
        return requests.put(url, timeout=30).ok
    except requests.ConnectionError:
        return False


def test_a_cluster_keeps_them_in_s3_and_purges_what_is_cleared(new_cluster, project, s3, tmp_path):
    def keys():
        signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=fake/0/us-east-1/s3/aws4_request"}
        return requests.get(f"{s3}/results", headers=signed, timeout=30).text.count("<Key>")

    extra = {"endpoint_url": s3, "region_name": "us-east-1"}
    account = {"conn_type": "aws", "login": "fake-id", "password": "fake-key", "extra": extra}
    cluster = new_cluster().with_workers("w", **BACKEND, **{PATH: "s3://store@results/xcom"})
    listed = write(tmp_path / "connections.json", json.dumps({"store": account}))
    cluster.cli("connections", "import", listed)
    cluster.submit(project, "--airflow", "3")
    run = cluster.trigger("large")
    first = run.wait(300)["tasks"]
    assert (first["total"]["return_value"], keys()) == (1200, 4)
    cluster.cli("tasks", "clear", *run.ids, "rows", "--downstream", "--yes")
    second = run.wait(300)["tasks"]
    assert (second["total"]["return_value"], keys()) == (1200, 4)
    assert second["rows"]["return_value"] != first["rows"]["return_value"]
