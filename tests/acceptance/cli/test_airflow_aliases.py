"""What people type for Airflow. The commands run in this process, to spare a start each."""

import json

import pytest
import yaml
from click.testing import CliRunner
from support.command import write

from orchestrator.cli.main import _AIRFLOW_COMMANDS, orchestrator

DAILY = """
    with DAG(ID, schedule="@daily", start_date=datetime(2024, 1, 1), catchup=True):
        step("extract", "{{ ds }}") >> step("load_a") >> step("load_b")
"""


@pytest.fixture
def typed(cluster):
    settings = {"ORCHESTRATOR_URL": cluster.url, "ORCHESTRATOR_TOKEN": cluster.token}

    def invoke(line, *more, code=0):
        arguments = [*line.split(), *map(str, more)]
        done = CliRunner().invoke(orchestrator, arguments, env=settings, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return (done.stderr if code == 2 else done.stdout).strip()

    return invoke


def test_every_spelling_leads_to_a_command():
    for words in _AIRFLOW_COMMANDS:
        done = CliRunner().invoke(orchestrator, [*words.split(), "--help"])
        assert f"orchestrator {words} [OPTIONS]" in done.stdout


def test_runs_and_tasks_are_read_by_logical_date(cluster, probe, typed):
    probe.fail("load_a")
    probe.start(cluster, DAILY, run_id="first", logical_date="2024-03-01").wait()
    dag = probe.dag_id
    assert typed(f"tasks list {dag}").split() == ["extract", "load_a", "load_b"]
    assert typed(f"dags state {dag} 2024-03-01") == "failed"
    assert typed(f"tasks state {dag} load_b 2024-03-01") == "upstream_failed"
    assert "load_a failed" in typed(f"tasks failed-deps {dag} load_b first")
    assert "2024-03-01" in typed(f"tasks render {dag} extract first")
    assert yaml.safe_load(typed(f"dags list-runs -d {dag} -o yaml"))[0]["run_id"] == "first"
    assert json.loads(typed(f"dags list-runs {dag} -s 2024-03-02 -o json")) == []
    dates = typed(f"dags next-execution {dag} -n 2").split()
    assert [date[:10] for date in dates] == ["2024-01-01", "2024-01-02"]

    cluster.trigger(dag, run_id="second", logical_date="2024-03-01").wait()
    assert "second or first" in typed(f"dags state {dag} 2024-03-01", code=2)


def test_clear_and_backfill_go_over_a_range_of_dates(cluster, probe, typed):
    probe.submit(cluster, DAILY)
    dag = probe.dag_id

    def tries():
        runs = (cluster.run(dag, run["run_id"]).wait() for run in reversed(cluster.runs(dag)))
        return ["".join(str(task["tries"]) for task in run["tasks"].values()) for run in runs]

    probe.fail("load_b")
    typed(f"backfill create --dag-id {dag} --from-date 2024-03-01 --to-date 2024-03-02", code=1)
    probe.stop_failing()
    typed(f"dags backfill {dag} -s 2024-03-01 -e 2024-03-02 --reset-dagruns --dry-run")
    assert "--yes" in typed(f"tasks clear {dag} -t load", code=2)
    assert tries() == ["111", "111"]
    typed(f"dags backfill {dag} -s 2024-03-01 -e 2024-03-02 --rerun-failed-tasks")
    assert tries() == ["112", "112"]
    typed(f"tasks clear {dag} -t ^load -s 2024-03-02 -y")
    typed(f"tasks clear {dag} -t _a -e 2024-03-01 --upstream -y")
    assert tries() == ["222", "123"]
    assert typed(f"tasks clear {dag} --only-running -y") == "No task of any run matches."
    typed(f"dags backfill {dag} -s 2024-03-01 -e 2024-03-01 --reset-dagruns")
    assert tries() == ["333", "123"]


def test_dags_are_paused_by_a_pattern_and_load_errors_are_listed(cluster, probe, typed):
    probe.submit(cluster, 'first, second, other = DAG(ID + "_1"), DAG(ID + "_2"), DAG(ID + "_x")')
    typed(rf"dags unpause {probe.dag_id}_\d --treat-dag-id-as-regex -y")
    found = cluster.api("GET", "/dags", search=probe.dag_id)
    assert [dag["paused"] for dag in found] == [False, False, True]
    probe.write(f"missing_{probe.dag_id}")
    cluster.cli("submit", probe.bundle, "--name", probe.dag_id, code=2)
    assert f"'missing_{probe.dag_id}' is not defined" in typed("dags list-import-errors")


def test_settings_are_read_one_at_a_time(probe, typed, tmp_path):
    name = f"{probe.dag_id}/ü ?"
    typed("connections add --conn-uri postgres://me:p%40ss@db/sales", name)
    assert json.loads(typed("connections get -o json", name))["password"] == "p@ss"
    typed("pools set", name, -1, "-odd")
    assert json.loads(typed("pools get -o json", name))["description"] == "-odd"
    assert typed("variables get --default 5", name) == "5"
    assert json.loads(typed("variables set --json", name, "old")) == {"key": name}
    file = write(tmp_path / "variables.json", json.dumps({name: "new", probe.dag_id: "new"}))
    assert "nothing was imported" in typed("variables import -a fail", file, code=2)
    typed("variables import -a skip", file)
    assert [typed("variables get", key) for key in (name, probe.dag_id)] == ['"old"', "new"]


@pytest.mark.parametrize("value", ["-5h", "-just text", "-----BEGIN KEY-----", "\x1b[1mbold"])
def test_a_value_comes_back_as_it_was_typed(probe, typed, value):
    typed("variables set", probe.dag_id, value, "--description", "-d")
    assert typed("variables get", probe.dag_id) == value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dags show some/runs", "none has a slash"),
        ("dags list --search \udcff", "not UTF-8"),
        ("connections add odd --conn-uri http://\udcff", "not UTF-8"),
        ("connections add odd --conn-uri -", "holds no URI"),
        ("connections add odd --conn-type http --conn-extra {", "JSON object"),
        ("tasks clear some run", "either TASK or --task-regex"),
        ("tasks clear some -t (", "not a regular expression"),
        ("triggerer", "Workers run the triggers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(typed, line, words):
    assert words in typed(line, code=2)
