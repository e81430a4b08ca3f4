"""Users' tests get the packages of the bundle's requirements.txt, as `check` does."""

import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest
from support.command import Command, clean_environment, write
from support.package_index import make_wheel

LOCAL_ONLY = "--no-index\n--find-links wheels\n"
PLUGIN = ("-m", "pytest", "-p", "orchestrator.testing")
# Beside `airflow`, it has an entry point and a .pth file.
PROVIDER = {
    "airflow/providers/mill/__init__.py": "",
    "airflow/providers/mill/info.py": (
        "def get():\n    return {'package-name': 'mill', 'task-decorators': "
        "[{'name': 'grind', 'class-name': 'airflow.providers.mill.tasks.grind'}]}"
    ),
    "airflow/providers/mill/tasks.py": "from airflow.sdk import task as grind",
    "mill-1.0.dist-info/entry_points.txt": (
        "[apache_airflow_provider]\nprovider_info = airflow.providers.mill.info:get"
    ),
    "mill.pth": "mill_extras",
    "mill_extras/sacks.py": "COUNT = 3",
}
PROJECT = {
    "requirements.txt": f"{LOCAL_ONLY}mill\nstatsd==0.1\niniconfig==0.1",
    "dags/workers.py": "COUNT = 2",
    "dags/flour.py": """
        import subprocess, sys
        from airflow.sdk import DAG, task
        import mill, sacks, statsd, workers

        with DAG("flour") as dag:
            @task.grind
            def versions():
                return [mill.VERSION, statsd.VERSION, sacks.COUNT, workers.COUNT]

            @task
            def child():
                subprocess.run([sys.executable, "-c", "import mill"], check=True)

            @task.bash
            def script():
                return "python -c 'import mill'"

            versions() >> child() >> script()

        if __name__ == "__main__":
            print("ended", dag.test().state)
    """,
    "tests/conftest.py": "import mill",
    "tests/test_flour.py": """
        from airflow.models import DagBag

        def test_it_runs():
            bag = DagBag()
            assert bag.import_errors == {}
            run = bag.get_dag("flour").test()
            assert run.state == "success"
            assert run.get_task_instance("versions").xcom_pull("versions") == ["1.0", "0.1", 3, 2]
    """,
    "tests/failing.py": "def test_it_fails():\n    assert False",
}


def python(folder, *arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=clean_environment(ORCHESTRATOR_HOME=folder / ".home", **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


def environments(folder):
    return list(folder.glob(".home/cache/environments/*/ready"))


@pytest.fixture(scope="module")
def project(new_folder):
    """A project whose requirements `check` has installed."""
    folder = new_folder(PROJECT).path
    with zipfile.ZipFile(make_wheel(folder / "wheels", "mill", "1.0"), "a") as wheel:
        for name, text in PROVIDER.items():
            wheel.writestr(name, text)
    for name in ("statsd", "iniconfig"):
        make_wheel(folder / "wheels", name, "0.1")
    Command(ORCHESTRATOR_HOME=folder / ".home")("check", folder / "dags")
    return folder


def test_tests_and_their_tasks_use_the_environment_that_check_made(project):
    code, said = python(project, *PLUGIN, "tests", PYTHONPATH=project / "dags")
    (ready,) = environments(project)
    assert code == 0 and "1 passed" in said, said
    assert f"requirements.txt, from {ready.parent}" in said and "Installing" not in said


def test_the_workers_of_xdist_use_it_too(project, tmp_path):
    # Or it would spend its time on deleting the folders of earlier test runs.
    code, said = python(project, *PLUGIN, "tests", "-n", "1", f"--basetemp={tmp_path}")
    assert code == 0 and "1 passed" in said, said


def test_a_script_uses_it_too(project):
    _, said = python(project, "-m", "orchestrator.testing", "dags/flour.py")
    assert "Returned ['1.0', '0.1', 3, 2]" in said and said.endswith("ended success\n"), said


def test_no_install_leaves_the_requirements_out(project):
    code, said = python(project, *PLUGIN, "--no-install", "tests")
    assert code and "No module named 'mill'" in said, said


def test_a_failure_names_the_packages_that_pytest_had_imported_in_other_versions(project):
    _, said = python(project, *PLUGIN, "tests/failing.py")
    assert f"installed here: iniconfig {version('iniconfig')} (not 0.1)." in said, said


def test_nothing_is_installed_if_the_packages_at_hand_meet_the_requirements(tmp_path):
    write(tmp_path / "requirements.txt", "--no-index\napache-airflow==2.11.2\nstatsd>=4")
    write(tmp_path / "test_it.py", "def test_it():\n    import airflow, statsd")
    code, said = python(tmp_path, *PLUGIN)
    assert code == 0 and "met by what is installed here" in said, said
    assert environments(tmp_path) == []


def test_requirements_that_cannot_be_met_stop_only_those_who_insist(tmp_path):
    write(tmp_path / "requirements.txt", "--no-index\nmillstone")
    write(tmp_path / "test_it.py", "def test_it():\n    import airflow")
    code, said = python(tmp_path, *PLUGIN, "-W", "error", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)
    assert code == 0 and "could not be installed" in said and "millstone" in said, said
    code, said = python(tmp_path, *PLUGIN, "--install")
    assert code == pytest.ExitCode.USAGE_ERROR and "millstone" in said, said
    assert "Traceback" not in said
