import shutil

import pytest
from support.airflow_api import AirflowApi
from support.command import CASES


@pytest.fixture(scope="session")
def v1(cluster):
    return AirflowApi(cluster, 1)


@pytest.fixture(scope="session")
def v2(cluster):
    return AirflowApi(cluster, 2)


@pytest.fixture(params=["v1", "v2"])
def api(request):
    """Each version in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def etl(cluster, v2, tmp_path_factory):
    """Submits the DAGs of the team `runs`, and gives the path of the one with two ended runs."""
    folder = tmp_path_factory.mktemp("runs_dags")
    for name in ("runs_dags.py", "runs_teams.py"):
        shutil.copy(CASES / "airflow_api" / name, folder)
    cluster.api("PATCH", "/variables", {"runs_password": {"value": "runs-hunter2"}}, team="runs")
    cluster.submit(folder, "--team", "runs", "--airflow", 3)
    for day, (run_id, mode) in enumerate({"ok": "quick", "a:b+c": "fail"}.items(), 1):
        body = {"dag_run_id": run_id, "logical_date": f"2024-02-0{day}T00:00:00Z"}
        v2.post("/dags/runs_etl/dagRuns", body | {"conf": {"mode": mode}})
    for run_id in ("ok", "a:b+c"):
        cluster.run("runs_etl", run_id).wait()
    return "/dags/runs_etl"
