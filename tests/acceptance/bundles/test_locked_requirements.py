"""Every worker installs the versions that were resolved when the bundle was submitted."""

import os
import subprocess

import pytest
from support.cluster import Cluster
from support.command import write
from support.package_index import PASSWORD, PackageIndex, make_wheel

DAG = """
    import {library}
    from airflow.sdk import DAG, task
    with DAG("{library}"):
        for queue in ("default", "second"):
            task(lambda: {library}.VERSION, task_id=queue, queue=queue)()
    # {note}
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with PackageIndex(tmp_path_factory.mktemp("private")) as served:
        yield served


@pytest.fixture(scope="module")
def site(tmp_path_factory, index):
    """Two workers, each with a queue and a cache of its own."""
    settings = {"PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": os.devnull}
    with Cluster(tmp_path_factory.mktemp("locks") / "cluster", **settings) as cluster:
        yield cluster.with_workers("first").with_workers("second", queues="second")


class Bundle:
    def __init__(self, site, folder, library):
        self.site, self.folder, self.library = site, folder, library

    def submit(self, *options, note=""):
        write(self.folder / "dags" / "dag.py", DAG.format(library=self.library, note=note))
        path = self.folder / "dags"
        return self.site.submit(path, "--name", self.library, "--json", *options).json

    def versions(self):
        tasks = self.site.trigger(self.library).wait()["tasks"]
        return [task.get("return_value", task) for task in tasks.values()]


def test_a_lock_is_kept_until_the_requirements_change_or_an_upgrade_is_asked(site, index, tmp_path):
    index.publish("books4tests", "1.0", requires=["for_windows ; sys_platform == 'win32'"])
    index.publish("for_windows", "0.1")
    write(tmp_path / "requirements.txt", f"--index-url {index.url}\n-r lists/base.txt")
    write(tmp_path / "lists" / "base.txt", "books4tests\n-c pins.txt")
    write(tmp_path / "lists" / "pins.txt", "books4tests<9")
    bundle = Bundle(site, tmp_path, "books4tests")

    lock = bundle.submit()["lock"]
    assert lock == ["books4tests==1.0", "for-windows==0.1 ; sys_platform == 'win32'"]
    index.publish("books4tests", "2.0")
    index.publish("books4tests", "9.0")
    assert bundle.versions() == ["1.0", "1.0"]

    assert bundle.submit()["state"] == "unchanged"
    write(tmp_path / "lists" / "base.txt", "books4tests  # for the books\n-c pins.txt")
    assert bundle.submit(note="other code")["lock"] == lock
    assert site.cli("dags", "reload", "books4tests", "--json").json["lock"] == lock

    assert bundle.submit("--upgrade", note="other code")["state"] == "accepted"
    assert bundle.versions() == ["2.0", "2.0"]
    site.cli("dags", "rollback", "books4tests")
    assert bundle.versions() == ["1.0", "1.0"]

    write(tmp_path / "lists" / "pins.txt", "")
    assert bundle.submit()["lock"] == ["books4tests==9.0"]
    assert not site.sql("SELECT 1 FROM versions WHERE lock LIKE %s", f"%{PASSWORD}%")


def test_a_version_without_a_lock_runs_and_reloads(site, index, tmp_path):
    index.publish("older4tests", "1.0")
    write(tmp_path / "requirements.txt", "older4tests")
    bundle = Bundle(site, tmp_path, "older4tests")
    site.sql("UPDATE versions SET lock = NULL WHERE id = %s", bundle.submit()["id"])
    assert bundle.versions() == ["1.0", "1.0"]
    assert site.cli("dags", "reload", "older4tests", "--json").json["state"] == "unchanged"


def test_a_package_that_only_another_platform_wants_may_be_missing(site, index, tmp_path):
    index.publish("port4tests", "1.0", requires=["not_mirrored ; sys_platform == 'win32'"])
    write(tmp_path / "project" / "requirements.txt", "port4tests\n-c ../shared/pins.txt")
    write(tmp_path / "shared" / "pins.txt", "port4tests<2")
    assert Bundle(site, tmp_path / "project", "port4tests").submit()["lock"] == ["port4tests==1.0"]


# A build backend that needs no download.
BACKEND = """
    import shutil
    def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
        shutil.copy(NAME := "from_git-1.0-py3-none-any.whl", wheel_directory)
        return NAME
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'


def test_a_branch_is_locked_to_its_commit(site, tmp_path):
    def git(*arguments):
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        subprocess.run(["git", *who, *arguments], cwd=source, check=True, capture_output=True)

    source = write(tmp_path / "source" / "backend.py", BACKEND).parent
    write(source / "pyproject.toml", PROJECT)
    wheel = make_wheel(source, "from_git", "1.0")
    git("init", "-b", "main"), git("add", "."), git("commit", "-m", "Start")
    write(tmp_path / "project" / "requirements.txt", f"from-git @ git+{source.as_uri()}@main")
    bundle = Bundle(site, tmp_path / "project", "from_git")

    bundle.submit()
    wheel.write_bytes(b"broken")
    git("commit", "-am", "Break it")
    assert bundle.versions() == ["1.0", "1.0"]
