import os
import pty
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.command import states, write
from support.probe_bundle import SPAWNER, is_alive, wait_until_dead

TWO_STEPS = 'with DAG(ID):\n    step("first") >> step("second")'


def test_it_ends_with_a_table_and_the_tail_of_each_failed_log(orchestrator, probe):
    probe.fail("first")
    done = orchestrator("run", probe.write(TWO_STEPS), code=1)
    table, _, tail = done.out.partition("The end of the log of first")
    assert ["second", "upstream_failed", "0"] in [line.split()[:3] for line in table.splitlines()]
    assert "RuntimeError: told to fail" in tail
    assert "first | began try 1" in done.err and "\x1b" not in done.text


def test_with_json_nothing_else_reaches_standard_output(orchestrator, probe):
    file = probe.write('print("noise")\nwith DAG(ID):\n    step("only", float("nan"))')
    run = orchestrator("run", file, "-o", "json").json
    assert run["tasks"]["only"].keys() >= {"state", "tries", "worker", "started_at", "ended_at"}
    assert len(run["ended_at"]) == len("2024-03-05T00:00:00.000000+00:00")


def test_in_a_terminal_it_shows_live_progress(orchestrator, probe):
    probe.hold("first")
    ours, theirs = pty.openpty()
    process = orchestrator.given(TERM="xterm").start("run", probe.write(TWO_STEPS), stderr=theirs)
    os.close(theirs)
    screen = b""
    while b"1 running" not in screen:
        screen += os.read(ours, 4096)
    probe.release()
    with suppress(OSError):
        while data := os.read(ours, 4096):
            screen += data
    assert process.wait() == 0 and b"\x1b[2K" in screen


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_the_tasks_and_leaves_no_process_behind(orchestrator, probe, number):
    probe.hold("spawn")
    file = probe.write(SPAWNER + 'with DAG(ID):\n    task(spawn)() >> step("never")')
    process = orchestrator.start("run", file, "--json")
    (spawned,) = probe.wait_for("spawned")
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(number)
    out, err = process.communicate()
    if number == signal.SIGKILL:
        wait_until_dead(*family)
    else:
        assert process.returncode == 130 and '"state": "failed"' in out
        assert "Stopping the tasks" in err and "KeyboardInterrupt" not in err
    assert not any(map(is_alive, family + spawned["pids"]))
    assert not probe.journal(task="never")


def test_two_signals_at_once_stop_it_too(orchestrator, probe):
    probe.hold("first")
    process = orchestrator.start("run", probe.write(TWO_STEPS))
    probe.wait_for("start")
    for number in (signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT):
        process.send_signal(number)
    assert "Stopping the tasks" in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_a_run_that_a_limit_of_zero_would_hold_for_ever_is_refused(orchestrator, probe):
    file = probe.write('with DAG(ID):\n    step("only", max_active_tis_per_dag=0)')
    assert "pipeline.py:8: max_active_tis_per_dag is 0" in orchestrator("run", file, code=2).err


def test_ctrl_c_during_a_load_that_hangs_ends_it(orchestrator, probe):
    file = probe.write(
        "open(FOLDER + '/journal', 'a').write('{\"event\": \"in\"}\\n')\ntime.sleep(600)"
    )
    process = orchestrator.start("check", file)
    probe.wait_for("in")
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 130 and not any(map(is_alive, family))


def test_a_named_dag_runs_beside_a_broken_file_but_a_folder_with_one_does_not(orchestrator, probe):
    probe.write(TWO_STEPS)
    write(probe.bundle / "broken.py", "from airflow import DAG\nDAG(nmae)")
    assert "broken.py:2" in orchestrator("run", probe.bundle, code=2).err
    assert orchestrator.run(probe.bundle, "--dag", probe.dag_id)["state"] == "success"


def test_a_choice_is_asked_for_when_there_are_several_dags(orchestrator, probe):
    file = probe.write('for name in ("sales", "stock"):\n    with DAG(name):\n        step("only")')
    assert "--dag: sales, stock" in orchestrator("run", file, code=2).err
    assert "Did you mean 'sales'?" in orchestrator("run", file, "--dag", "sale", code=2).err


def test_two_files_with_one_dag_id_are_both_named(orchestrator, probe):
    probe.write(TWO_STEPS)
    write(probe.bundle / "twin.py", probe.file.read_text())
    report = orchestrator("check", probe.bundle, "--json", code=2).json
    assert report["dags"] == {} and "pipeline.py and twin.py" in report["errors"][0]["message"]


def test_a_file_that_crashes_its_process_hides_no_other(orchestrator, probe):
    probe.write(TWO_STEPS)
    write(probe.bundle / "crash.py", "import airflow, ctypes  # a DAG file\nctypes.string_at(0)")
    report = orchestrator("check", probe.bundle, "--json", code=2).json
    assert list(report["dags"]) == [probe.dag_id]
    assert report["errors"][0]["file"] == "crash.py" and "SIGSEGV" in report["errors"][0]["message"]


def test_it_loads_a_dag_that_a_task_triggers_from_another_file_and_waits_for_it(
    orchestrator, probe
):
    child = """
        from airflow.sdk import DAG
        from probe import step
        with DAG("child"):
            step("inner", queue="elsewhere", pool="narrow")
    """
    write(probe.bundle / "child.py", child)
    file = probe.write("""
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        with DAG(ID):
            TriggerDagRunOperator(task_id="start", trigger_dag_id="child")
    """)
    assert states(orchestrator.run(file)) == {"start": "success"}
    assert probe.journal("end", task="inner")


def test_tasks_test_runs_one_task_without_its_upstream_and_without_retries(orchestrator, probe):
    probe.write('with DAG(ID, default_args=AGAIN):\n    step("first") >> step("second")')
    probe.fail("second")
    test = ("tasks", "test", probe.dag_id)
    assert "told to fail" in orchestrator(*test, "second", "--dags", probe.bundle, code=1).out
    assert [entry["task"] for entry in probe.journal("start")] == ["second"]
    assert "Did you mean 'first'" in orchestrator(*test, "frist", "-S", probe.bundle, code=2).err


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--conf", "[1]", "JSON object"),
        ("--conf", "{", "not JSON"),
        ("--date", "5/3/24", "not a date"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(orchestrator, probe, option, value, words):
    assert words in orchestrator("run", probe.write(TWO_STEPS), option, value, code=2).err
    assert not probe.journal()


def test_a_full_disk_is_an_error_and_no_traceback(orchestrator):
    with Path("/dev/full").open("w") as full:
        process = orchestrator.given(PYTHONUNBUFFERED="").start("version", stdout=full)
    assert process.communicate()[1].startswith("Error: No space left on device.")
    assert process.returncode == 2


def test_under_run_neither_a_pause_nor_a_guessed_pool_holds_a_child_back(orchestrator, tmp_path):
    dags = """
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        from airflow.sdk import DAG, chain, task

        with DAG("child", max_consecutive_failed_dag_runs=1, is_paused_upon_creation=True):
            task(lambda: 1 / 0, task_id="fails", pool="shared")()
        with DAG("parent", default_args={"pool": "shared"}):
            wait = dict(wait_for_completion=True, allowed_states=["failed"], failed_states=[])
            chain(*(TriggerDagRunOperator(task_id=n, trigger_dag_id="child", **wait) for n in "ab"))
    """
    run = orchestrator.run(write(tmp_path / "family.py", dags), "--dag", "parent")
    assert run["state"] == "success"
