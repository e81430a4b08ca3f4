import psutil
import pytest
from support.command import write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bash")


@pytest.fixture(scope="module")
def tasks(run_file, folder):
    return run_file("bash_tasks", folder=str(folder))[0]


@pytest.mark.parametrize(
    ("task", "result"),
    [
        ("template_file", "from a file on 2024-03-05"),
        ("decorated_file", "from a file on 2024-03-05"),
        ("decorated_argument", "not_a_template.sh given"),
        ("long_script", "reached the end"),
        ("bad_bytes", "a\\xff\0b"),
        ("latin_1", "café"),
        ("line_in_pieces", 200_000),
        ("text_in_env", "$(echo injected); 'x'"),
    ],
)
def test_the_last_line_is_the_result(tasks, task, result):
    assert tasks[task]["return_value"] == result


def test_a_command_that_is_killed_fails_with_the_signal(tasks):
    assert "signal 9" in tasks["killed"]["reason"]


def test_a_timeout_lets_the_script_clean_up_and_ends_its_children(tasks, folder):
    assert "execution_timeout" in tasks["timed_out"]["reason"]
    assert (folder / "cleaned_up").exists()
    assert not psutil.pid_exists(int((folder / "child").read_text()))


@pytest.mark.parametrize(("airflow", "how"), [(2, "as a file"), (3, "inline")])
def test_a_script_runs_as_its_version_of_airflow_runs_it(orchestrator, tmp_path, airflow, how):
    script = '[[ $BASH_SOURCE = "$0" && $(dirname "$0") -ef . ]] && echo as a file || echo inline'
    write(tmp_path / "guarded.sh", script)
    dag = """
        from airflow import DAG
        from airflow.decorators import task
        from airflow.operators.bash import BashOperator

        with DAG("guarded", schedule=None):
            BashOperator(task_id="operator", bash_command="guarded.sh")
            task.bash(lambda: "guarded.sh", task_id="decorated")()
    """
    run = orchestrator.run(write(tmp_path / "guarded.py", dag), "--airflow", airflow)
    assert [task["return_value"] for task in run["tasks"].values()] == [how] * 2


def test_an_endless_line_takes_little_memory_and_is_not_pushed(run_file):
    result = run_file("bash_flood", "--quiet")[0]["flood"]["return_value"]
    assert result["line"] is None
    assert result["grown_mb"] < 50


def test_a_script_keeps_its_accents_under_an_ascii_locale(run_file):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    tasks, _ = run_file("bash_accents", "--quiet", env=ascii_only)
    assert [task.get("return_value") for task in tasks.values()] == ["café Zoë"] * 2
