import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.command import CHECKOUT, clean_environment
from uv import find_uv_bin

PACKAGES = ("orchestrator", "workers")

SERVICES = (
    "orchestrator.cli.commands.admin.up",
    "orchestrator.coordinator.service",
    "orchestrator.web.app",
    "workers.celery_worker",
)

DAG = """
import orchestrator
from airflow.decorators import dag, task
from airflow.operators.bash import BashOperator

@dag(schedule=None)
def installed():
    @task
    def where():
        return orchestrator.__file__
    where()
    BashOperator(task_id="command", bash_command="airflow variables get absent -d fallback")

installed()
"""


def run(*command, cwd):
    environment = clean_environment(ORCHESTRATOR_HOME=cwd / "home", UV_SYSTEM_CERTS=1)
    # A git hook that runs the tests would point our git commands at the real checkout.
    environment = {k: v for k, v in environment.items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed, without what .gitignore leaves out."""
    folder = tmp_path_factory.mktemp("repository")
    for package in PACKAGES:
        shutil.copytree(CHECKOUT / package, folder / package)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init", cwd=folder)
    run(*git, "add", ".", cwd=folder)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--python", sys.executable, repository, "-o", folder, cwd=folder)
    return next(folder.glob("*.whl"))


def assert_runs_a_dag_when_installed(requirement, folder):
    uv, venv, lock = find_uv_bin(), folder / "venv", CHECKOUT / "requirements.lock"
    shutil.copy(lock, folder)
    run(uv, "venv", "--python", sys.executable, venv, cwd=folder)
    run(uv, "pip", "install", "--python", venv, "-c", lock.name, requirement, cwd=folder)
    (folder / "dags").mkdir()
    (folder / "dags" / "installed.py").write_text(DAG)

    program = venv / "bin" / "orchestrator"
    result = json.loads(run(program, "run", "dags/installed.py", "--json", cwd=folder))

    assert result["state"] == "success"
    assert Path(result["tasks"]["where"]["return_value"]).is_relative_to(venv)
    assert result["tasks"]["command"]["return_value"] == "fallback"
    # Only this environment lacks what the tests bring in, so an undeclared dependency shows here.
    run(venv / "bin" / "python", "-c", f"import {', '.join(SERVICES)}", cwd=folder)


def test_installed_from_a_wheel_it_runs_a_dag(wheel, tmp_path):
    assert_runs_a_dag_when_installed(wheel, tmp_path)


@pytest.mark.long
def test_installed_from_a_git_url_it_runs_a_dag(repository, tmp_path):
    assert_runs_a_dag_when_installed(f"git+{repository.as_uri()}", tmp_path)


def test_the_wheel_holds_every_file_of_our_packages_and_no_airflow(wheel, repository):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert "orchestrator_task.pth" in names  # Python reads it only at the top
    names = {f"orchestrator/runtime/{name}" if "/" not in name else name for name in names}
    assert names == set(run("git", "ls-files", *PACKAGES, cwd=repository).splitlines())
    assert {name.partition("/")[0] for name in names} == {"orchestrator", "workers"}
    assert any(name.startswith("orchestrator/store/migrations/versions/") for name in names)
