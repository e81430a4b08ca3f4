"""Every case gives the result that real Airflow gave, with `run`, `dag.test()` and a cluster."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import CASES, clean_environment
from support.isolation import only_server_and_broker

FOLDER = CASES / "conformance"
RECORDED = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
LOADING = [name for name, result in RECORDED.items() if not result.get("load_error")]
REFUSED = [name for name in RECORDED if name not in LOADING]
DATE = "2024-03-05T00:00:00+00:00"


def assert_as_recorded(run, name):
    def essentials(task):
        return {"tries": 0} | {k: task[k] for k in ("state", "tries", "return_value") if k in task}

    wanted = {task_id: essentials(task) for task_id, task in RECORDED[name]["tasks"].items()}
    assert {task_id: essentials(task) for task_id, task in run["tasks"].items()} == wanted
    assert run["state"] == RECORDED[name]["state"]


# The two tests below take every case, each in a tenth of the time.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] if at % 5 else [])
        for at, name in enumerate(LOADING)
    ],
)
def test_run_gives_the_recorded_result(orchestrator, name):
    conf = json.dumps(RECORDED[name].get("conf", {}))
    assert_as_recorded(
        orchestrator.run(FOLDER / f"{name}.py", "--date", DATE, "--conf", conf), name
    )


@pytest.mark.parametrize("version", "23")
def test_dag_test_gives_the_recorded_results(version, tmp_path, subtests):
    names = [name for name in LOADING if RECORDED[name]["airflow"][0] == version]
    for name in names:
        shutil.copy(FOLDER / f"{name}.py", tmp_path)
    confs = json.dumps({name: RECORDED[name].get("conf") for name in names})
    script = Path(__file__).with_name("run_in_process.py")
    plugin = ("-m", "orchestrator.testing", "--root", tmp_path)
    done = subprocess.run(
        [sys.executable, *plugin, script, tmp_path, DATE, confs],
        capture_output=True,
        text=True,
        env=clean_environment(),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    runs = json.loads((tmp_path / "runs.json").read_text())
    for name in names:
        with subtests.test(name):
            assert_as_recorded(runs[name], name)


@pytest.fixture
def isolated_cluster(new_cluster):
    with only_server_and_broker(cluster := new_cluster()) as prefix:
        yield cluster.with_workers("w1", "w2", prefix=prefix)


def test_workers_with_no_route_to_postgres_give_the_recorded_results(
    isolated_cluster, tmp_path, subtests
):
    cluster = isolated_cluster
    # A bundle each for the two dialects, as files that name none follow their neighbours.
    for version in "23":
        (folder := tmp_path / f"airflow{version}").mkdir()
        for name in (name for name in LOADING if RECORDED[name]["airflow"][0] == version):
            shutil.copy(FOLDER / f"{name}.py", folder)
        cluster.submit(folder)
    # A few at a time, or a sensor could time out while its task waits for a slot.
    for names in (LOADING[at : at + 8] for at in range(0, len(LOADING), 8)):
        runs = {n: cluster.trigger(n, RECORDED[n].get("conf"), logical_date=DATE) for n in names}
        for name, run in runs.items():
            with subtests.test(name):
                assert_as_recorded(run.wait(), name)


@pytest.mark.parametrize("name", REFUSED)
def test_what_airflow_refuses_is_refused_with_file_and_line(orchestrator, cluster, name):
    for done in (
        orchestrator("run", FOLDER / f"{name}.py", code=2),
        cluster.cli("submit", FOLDER / f"{name}.py", code=2),
    ):
        assert any(
            line.startswith(f"{name}.py:") and line.split(":")[1].isdigit()
            for line in done.err.splitlines()
        )
