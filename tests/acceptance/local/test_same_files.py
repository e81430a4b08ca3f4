"""`check`, `run` and `tasks test` see just the files that `submit` sends."""

import os

import pytest
from support.command import write

DAG = """
    import os
    from pathlib import Path
    from airflow.sdk import DAG, task

    HOME = Path(__file__).resolve().parents[1]

    with DAG("same_files"):
        @task
        def listing():
            walk = os.walk(HOME, followlinks=True)
            files = (Path(at, name) for at, _, names in walk for name in names if name != ".used")
            return sorted(str(path.relative_to(HOME)) for path in files)

        listing()
"""
FILES = (
    *("dags/sql/orders.sql", "dags/target/manifest.json", "dags/target/run.log", "dags/.env"),
    *("dbt/project.yml", "dbt/.env", "include/map.csv", "notes/private.json"),
)
ALWAYS = ["dags/.gitignore", "dags/same.py", "dags/sql/orders.sql", "include/map.csv"]


@pytest.fixture
def dags(tmp_path):
    for name in FILES:
        write(tmp_path / "project" / name, "")
    write(tmp_path / "project" / "dags" / ".gitignore", "target/")
    return write(tmp_path / "project" / "dags" / "same.py", DAG).parent


@pytest.mark.parametrize(
    ("include", "more"),
    [
        ((), []),
        (("dbt", "*.json"), ["dags/target/manifest.json", "dbt/project.yml"]),
        (("../dbt/", "dags/target/*.log"), ["dags/target/run.log", "dbt/project.yml"]),
    ],
)
def test_here_and_on_the_cluster_a_task_finds_the_same(orchestrator, cluster, dags, include, more):
    options = [f"--include={pattern}" for pattern in include]
    cluster.submit(dags, "--name", "same_files", *options)
    there = cluster.trigger("same_files").wait()["tasks"]["listing"]
    here = orchestrator.run(dags, *options)["tasks"]["listing"]
    alone = orchestrator("tasks", "test", "same_files", "listing", "-S", dags, "--json", *options)
    found = [each["return_value"] for each in (there, here, alone.json)]
    assert found == [sorted(ALWAYS + more)] * 3


def test_submit_and_check_say_what_they_left_out(orchestrator, cluster, dags):
    done = cluster.submit(dags, "--name", "same_files", "--json")
    assert done.json["left_out"] == ["../dbt/", "../notes/", ".env", "target/"]
    for said in (done.err, orchestrator("check", dags).err):
        assert "as .gitignore lists it: target/\n" in said
        assert "beside dags/: ../dbt/, ../notes/\n" in said and "--include" in said


def test_a_file_that_needs_what_is_left_out_fails_here_already(orchestrator, dags):
    write(dags / "target" / "__init__.py", "")
    write(dags / "same.py", "import target\n" + "from airflow.sdk import DAG\ndag = DAG('needy')")
    assert "left out of the bundle: see --include" in orchestrator("check", dags, code=2).err
    orchestrator("check", "project/dags", "--include", "project/dags/target", cwd=dags.parents[1])


@pytest.mark.parametrize("pattern", ["nothing", ".env", "../dbt/.env", "../../project", "!target"])
def test_a_pattern_that_adds_nothing_is_refused(orchestrator, dags, pattern):
    assert "names no file" in orchestrator("check", dags, "--include", pattern, code=2).err


def test_requirements_that_the_cluster_would_refuse_fail_the_check(orchestrator, dags):
    write(dags / "requirements.txt", "--no-index\nno-such-library==1")
    done = orchestrator("check", dags, code=2, env={"PIP_CONFIG_FILE": os.devnull})
    assert "requirements.txt: error" in done.err and "no-such-library" in done.err


WRITES = """
    from pathlib import Path
    from airflow.sdk import DAG, task

    with DAG("writes"):
        @task
        def write():
            for name in ("report.txt", "seen.txt", "ignored.log"):
                with Path(__file__).with_name(name).open("a") as file:
                    file.write("new")
            raise KeyError("late")

        write()
"""


def test_the_user_gets_what_a_task_wrote_and_tracebacks_of_their_own_files(orchestrator, tmp_path):
    write(tmp_path / ".gitignore", "*.log")
    seen, ignored = (write(tmp_path / name, "old ") for name in ("seen.txt", "ignored.log"))
    file = write(tmp_path / "writes.py", WRITES)
    done = orchestrator("run", tmp_path, code=1)
    assert f'File "{file}", line' in done.err and f'File "{file}", line' in done.out
    assert (tmp_path / "report.txt").read_text() == "new" and seen.read_text() == "old new"
    (kept,) = tmp_path.glob("ignored.log.from-run-*")
    assert (kept.read_text(), ignored.read_text()) == ("new", "old ") and str(kept) in done.err
    assert "as .gitignore lists it: ignored.log" in done.err


CHORES = """
    import sqlite3
    from pathlib import Path
    from airflow.sdk import DAG, task

    HERE = Path(__file__).parent

    with DAG("chores"):
        @task
        def work():
            (done := HERE.parents[1] / "done").mkdir(exist_ok=True)
            moved = [file.rename(done / file.name).stat().st_mtime for file in HERE.glob("*.csv")]
            with sqlite3.connect(HERE / f"{'count'}.db") as db:
                db.execute("CREATE TABLE IF NOT EXISTS runs (n)")
                db.execute("INSERT INTO runs VALUES (1)")
                return [moved, db.execute("SELECT count(*) FROM runs").fetchone()[0], "data"]

        work()
"""


def test_moves_and_writes_above_the_bundle_land_and_the_next_run_sees_them(orchestrator, tmp_path):
    file = write(tmp_path / "airflow" / "dags" / "chores.py", CHORES)
    os.utime(inbox := write(file.with_name("orders.csv"), "1"), (1000, 1000))
    file.with_name("data").symlink_to(tmp_path)
    results = [orchestrator.run(file)["tasks"]["work"]["return_value"] for _ in range(2)]
    assert results == [[[1000], 1, "data"], [[], 2, "data"]]
    assert not inbox.exists() and (tmp_path / "done" / "orders.csv").read_text() == "1"


def test_a_link_may_lead_to_what_is_included(orchestrator, dags):
    (dags / "dbt").symlink_to("../dbt")
    assert "outside the bundle" in orchestrator("check", dags, code=2).err
    listed = orchestrator.run(dags, "--include", "../dbt")["tasks"]["listing"]["return_value"]
    assert "dags/dbt/project.yml" in listed


def test_reading_from_the_current_folder_is_named(orchestrator, dags):
    reads = "task(lambda: open('include/map.csv').read(), task_id='read')()"
    write(dags / "same.py", DAG.replace("listing()\n", f"{reads}\n"))
    said = orchestrator("run", "dags", "--quiet", cwd=dags.parent).err
    assert "reads include/map.csv from the current folder" in said
    write(dags / "same.py", DAG + "    open('dbt/project.yml').close()")
    assert (
        "reads dbt/project.yml from" in orchestrator("check", "dags", cwd=dags.parent, code=2).err
    )
