"""DAG files in a zip file load and run as they do in Airflow."""

import json
import shutil
import tracemalloc
import zipfile

import pytest
from support.command import CASES

from orchestrator.bundle import zipped

DAG = "from airflow.sdk import DAG\nimport helper\nwith DAG(helper.NAME): pass\n"


@pytest.fixture
def archive(tmp_path):
    return shutil.make_archive(str(tmp_path / "dags" / "zipped_etl"), "zip", CASES / "zipped")


def zip_of(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def assert_as_recorded(run, version):
    recorded = json.loads((CASES / f"zipped.airflow{version}.json").read_text())
    for name, task in recorded["tasks"].items():
        assert task.items() <= run["tasks"][name].items(), name


def test_run_takes_a_zip_file(orchestrator, archive):
    assert_as_recorded(orchestrator.run(archive, "--airflow", "2"), 2)


def test_a_cluster_runs_it_and_shows_its_code(cluster, archive, tmp_path):
    cluster.submit(tmp_path / "dags", "--airflow", "3")
    run = cluster.trigger("zipped_etl")
    assert_as_recorded(run.wait(), 3)
    assert "return number * 2" in run.log("fail")
    assert "reads a data file beside it" in cluster.page("/dags/zipped_etl/code").text


def test_each_has_its_own_helpers_and_a_fault_has_its_line(orchestrator, tmp_path):
    for name in ("one", "two"):
        zip_of(tmp_path / f"{name}.zip", {"etl.py": DAG, "helper.py": f"NAME = {name!r}"})
    zip_of(tmp_path / "broken.zip", {"etl.py": DAG, "helper.py": "\nNAME = nothing"})
    zip_of(tmp_path / "folder.zip", {"dags/etl.py": DAG})
    zip_of(tmp_path / "library.zip", {"tools/__init__.py": "", "tools/make.py": DAG})
    zip_of(tmp_path / "many.zip", {f"{number}.py": "" for number in range(1001)})
    (tmp_path / "cut.zip").write_bytes((tmp_path / "one.zip").read_bytes()[:-30])
    report = orchestrator("check", tmp_path, "--json", code=2).json
    assert {name: dag["file"] for name, dag in report["dags"].items()} == {
        "one": "one.zip/etl.py",
        "two": "two.zip/etl.py",
    }
    assert [(each["file"], each["line"]) for each in report["errors"]] == [
        ("broken.zip/helper.py", 2)
    ]
    warned = [each["file"] for each in report["warnings"] if each["code"] == "zip-layout"]
    assert sorted(warned) == ["cut.zip", "folder.zip", "many.zip"]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_file_that_understates_its_size_is_not_unpacked(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", method) as archive:
        archive.writestr("etl.py", bytes(5_000_000))
        archive.getinfo("etl.py").file_size = 10
    tracemalloc.start()
    try:
        with pytest.raises(OSError, match=r"cannot be unpacked|Deflate"):
            zipped.read_bytes(tmp_path / "bomb.zip" / "etl.py")
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
