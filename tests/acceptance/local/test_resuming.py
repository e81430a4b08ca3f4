"""`run --resume`, and `tasks test` on the values of the last local run."""

import stat

import pytest
from support.command import Command, states, write

CODE = """
    import os
    from decimal import Decimal
    from pathlib import Path
    from airflow.sdk import DAG, Variable, setup, task, teardown

    def note(name):
        with open(os.environ["JOURNAL"], "a") as journal:
            print(name, file=journal)

    with DAG("orders", params={"factor": 1, "region": "eu"}):
        @task
        def extract(ti=None):
            note("extract")
            (file := Path(__file__).parent / "orders.csv").write_text("7")
            Variable.set("cursor", "page 9")
            ti.xcom_push("token", Variable.get("api_token"))
            return {"file": str(file), "amount": Decimal("2.5")}

        @task
        def numbers():
            return [1, 0, 4]

        @task
        def advance():
            Variable.set("mark", mark := int(Variable.get("mark", 0)) + 1)
            return mark / float(os.environ.get("DIVISOR", 0))

        advance()

        @task
        def invert(number):
            note(f"invert {number}")
            return 1 / number

        @task.branch
        def choose():
            note("choose")
            return "taken"

        @task
        def load(orders, inverted, ds=None, params=None, ti=None):
            print("token", ti.xcom_pull("extract", key="token"))
            rows = Path(orders["file"]).read_text()
            amount = orders["amount"] * params["factor"]
            return [ds, rows, amount, Variable.get("cursor", ""), inverted]

        named = lambda kind, name, **more: kind(lambda: note(name), task_id=name, **more)()
        inverted = invert.expand(number=numbers())
        opened, closed = named(task, "open").as_setup(), named(task, "close")
        opened >> (loaded := load(extract(), inverted)) >> closed.as_teardown(setups=opened)
        loaded >> named(task, "summary", trigger_rule="all_done")
        choose() >> [named(task, "taken"), named(task, "passed")] >> named(
            task, "join", trigger_rule="none_failed"
        )
"""
MENDED = CODE.replace("1 / number", "1 / (number or 2)")
OPTIONS = ("--date", "2025-03-01", "--conf", '{"factor": 2}')
LOADED = ["2025-03-01", "7", "5.0", "page 9", [1, 0.5, 0.25]]


class Project:
    def __init__(self, folder):
        self.file, self.home = write(folder / "dags" / "orders.py", CODE), folder / "home"
        self._journal = folder / "journal"
        self.cli = Command(
            ORCHESTRATOR_HOME=self.home, JOURNAL=self._journal, AIRFLOW_VAR_API_TOKEN="s3cret"
        )

    def ran(self):
        """Since the last call."""
        names = sorted(self._journal.read_text().splitlines())
        self._journal.write_text("")
        return names

    def test(self, task, *more, **options):
        return self.cli(
            "tasks", "test", "orders", task, "-S", self.file, "--json", *more, **options
        )


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_resumed_run_keeps_what_stands_and_has_the_same_result_as_a_whole_one(project):
    first = project.cli("run", project.file, *OPTIONS, "--json", code=1)
    assert "Add --resume" in first.err and "summary" in project.ran()
    write(project.file, MENDED)
    # By another root, and with the options of the first command.
    done = project.cli("run", project.file.parent.parent, "--resume", *OPTIONS, "--json", code=1)
    assert project.ran() == ["close", "invert 0", "open", "summary"]
    assert done.json["run_id"] == first.json["run_id"]
    assert done.json["tasks"]["load"]["return_value"] == LOADED
    assert states(done.json)["passed"] == "skipped"
    assert "The code of invert has changed since" in done.err
    assert "token ***" in done.err and "s3cret" not in done.text

    write(project.file, MENDED.replace('"region": "eu"', '"region": "us"'))
    again = project.cli("run", project.file, "--resume", "--json", env={"DIVISOR": 1})
    assert project.ran() == [] and again.json["tasks"]["advance"]["return_value"] == 1
    assert "The code of invert has changed since" in again.err
    assert 'region was "eu" and is "us"' in again.err
    (kept,) = (project.home / "last-runs").iterdir()
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600

    for option in (("--date", "2025-03-02"), ("--conf", "{}")):
        refused = project.cli("run", project.file, "--resume", *option, code=2)
        assert "The last local run had" in refused.err


def test_a_test_reads_the_last_run_and_says_where_it_has_no_value(project):
    assert "no local run" in project.cli("run", project.file, "--resume", code=2).err
    done = project.test("invert[1]", code=1)
    assert "There is no value of numbers, as the DAG has had no local run" in done.err

    run = project.cli.run(project.file, *OPTIONS)
    done = project.test("invert[2]")
    assert done.json["return_value"] == 0.25
    assert f"Upstream values come from the last local run, {run['run_id']}." in done.err

    done = project.test("load", "2025-03-01", "--xcom", "invert[1]=9", "--xcom", "choose=1")
    assert done.json["return_value"] == ["2025-03-01", "7", "2.5", "", [1, 9, 0.25]]
    assert "Since then, factor was 2 and is 1." in done.err
    assert "did not read --xcom choose" in done.err and "s3cret" not in done.text


def test_a_last_run_that_cannot_be_read_is_named_and_replaced(project):
    project.cli.run(project.file)
    (kept,) = (project.home / "last-runs").iterdir()
    kept.write_bytes(kept.read_bytes()[:100])
    assert str(kept) in project.cli("run", project.file, "--resume", code=2).err
