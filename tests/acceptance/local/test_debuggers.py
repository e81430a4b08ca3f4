"""`breakpoint()`, `--pdb` and an editor's debugger, under `run` and `tasks test`."""

import signal
import termios
from contextlib import closing

import pytest
from support.command import states, write
from support.editor import Editor
from support.terminal import OnTerminal

CODE = """
    import time
    from datetime import timedelta
    from airflow.sdk import DAG, Variable, task

    with DAG("paused"):
        @task(execution_timeout=timedelta(seconds=1), retries=3)
        def double(number):
            print("before", number)
            breakpoint()
            result = number * 2
            print("after", Variable.get("api_token", ""))
            return result

        double.expand(number=[20, 50])
"""
FAILING = """
    from airflow.sdk import DAG, Variable, task

    def look_up(name):
        return Variable.get(name)

    with DAG("failing"):
        task(lambda: look_up("absent"), task_id="read", retries=2)()
"""


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "paused.py", CODE)


def test_on_a_terminal_each_task_has_the_debugger_in_turn(orchestrator, file):
    with OnTerminal(orchestrator.given(AIRFLOW_VAR_API_TOKEN="s3cret"), "run", file) as terminal:
        numbers = []
        for _ in range(2):
            shown = terminal.until("(Pdb) ")
            assert f"> {file}(" in shown
            numbers.append(int(terminal.ask("p numb\t").split()[-1]))  # which Tab completes
            assert f"before {numbers[-1]}" in terminal.screen
            terminal.interrupt()
            assert "orchestrator/runtime" not in terminal.ask("where")
            terminal.type("continue\n")
        assert terminal.exit_code() == 0
    assert sorted(numbers) == [20, 50]
    assert terminal.screen.count("after ***") == 2 and "s3cret" not in terminal.screen


def test_piped_commands_reach_each_task_and_no_timeout_ends_it(orchestrator, file):
    commands = "!time.sleep(1.2)\n!number = 1\nc\n" + "!number = 2\n" + "n\n" * 6
    run = orchestrator.run(file, stdin=commands)
    assert sorted(task["return_value"] for task in run["tasks"].values()) == [2, 4]


@pytest.mark.parametrize("commands", ["q\nq\n", ""])
def test_quitting_fails_the_task_without_a_retry(orchestrator, file, commands):
    run = orchestrator.run(file, stdin=commands)
    assert set(states(run).values()) == {"failed"}
    assert "debugger was quit" in run["tasks"]["double[0]"]["reason"]


def test_set_trace_and_a_breakpoint_at_the_top_of_the_file_stop_once_each(orchestrator, tmp_path):
    code = CODE.replace("breakpoint()", "import pdb; pdb.set_trace()")
    file = write(
        tmp_path / "top.py", code.replace("    with DAG", "    breakpoint()\n    with DAG")
    )
    commands = "p DAG.__name__\nc\np number + 1\nc\n"
    done = orchestrator("tasks", "test", "paused", "double[1]", "-S", file, stdin=commands)
    assert "(Pdb) 'DAG'" in done.out and "(Pdb) 51" in done.out
    assert done.out.endswith("ended as success, and returned 100\n")


def test_breakpoints_can_be_turned_off(orchestrator, file):
    assert orchestrator.run(file, env={"PYTHONBREAKPOINT": "0"})["state"] == "success"


def test_pdb_stops_in_the_users_own_frame_and_leaves_the_json_whole(orchestrator, tmp_path):
    file = write(tmp_path / "failing.py", FAILING)
    arguments = ("tasks", "test", "failing", "read", "-S", file, "--pdb", "--json")
    done = orchestrator(*arguments, stdin="p name\n", code=1)
    assert f"> {file}(4)look_up()" in done.err and "(Pdb) 'absent'" in done.err
    assert "'absent' does not exist" in done.json["reason"]
    assert "Give it with --variables FILE, or set AIRFLOW_VAR_ABSENT" in done.err


def test_quitting_after_a_failure_ends_the_retries(orchestrator, tmp_path):
    run = orchestrator.run(write(tmp_path / "failing.py", FAILING), "--pdb", stdin="q\n")
    assert run["tasks"]["read"]["tries"] == 1 and "'absent'" in run["tasks"]["read"]["reason"]


def test_a_command_that_is_stopped_at_the_prompt_leaves_the_terminal_usable(orchestrator, file):
    with OnTerminal(orchestrator, "tasks", "test", "paused", "double", "-S", file) as terminal:
        terminal.until("(Pdb) ")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_code() == 130
        assert termios.tcgetattr(terminal.device)[3] & termios.ECHO


def test_an_editor_stops_at_its_breakpoint_in_the_file_that_it_has_open(orchestrator, tmp_path):
    file = write(tmp_path / "edited.py", CODE.replace("breakpoint()", "pass"))
    with closing(Editor(file, line=10)) as editor:
        editor.launch(orchestrator, "tasks", "test", "paused", "double[1]", "-S", file)
        session, thread = editor.stops.get(timeout=120)
        frame = session.ask("stackTrace", threadId=thread)["stackFrames"][0]
        past_the_timeout = "time.sleep(1.2) or number"
        assert (
            session.ask("evaluate", expression=past_the_timeout, frameId=frame["id"])["result"]
            == "50"
        )
        session.ask("continue", threadId=thread)
        assert editor.exit_codes.get(timeout=60) == 0, editor.output
