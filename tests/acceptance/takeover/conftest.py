import pytest
from support.command import write
from support.stand_in_airflow import PASSWORD, StandInAirflow
from support.takeover_scene import DAGS, Scene


@pytest.fixture(scope="session", params=[2, 3], ids="airflow{}".format)
def submitted(request, cluster, tmp_path_factory):
    prefix = f"moved{request.param}"
    file = write(tmp_path_factory.mktemp("moved") / f"{prefix}.py", DAGS.replace("PREFIX", prefix))
    cluster.api("PATCH", "/variables", {f"{prefix}_password": {"value": "s3cret-of-the-team"}})
    cluster.submit(file, "--paused")
    return request.param, prefix


@pytest.fixture
def scene(cluster, submitted):
    major, prefix = submitted
    with StandInAirflow(major) as airflow:
        cli = cluster.cli.given(AIRFLOW_API_USER="admin", AIRFLOW_API_PASSWORD=PASSWORD)
        yield Scene(cluster, airflow, cli, prefix)
