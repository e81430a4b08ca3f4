"""A task's process is as Airflow's: its log, its exit, and the programs that it starts."""

import gzip
import signal
import subprocess
import sys

import pytest
from support.command import clean_environment, states, write

HELPER = """
    import sys
    from airflow.models import Variable

    def greeting():
        return Variable.get("greeting", "the default")

    if __name__ == "__main__":
        print(greeting())
"""
DAGS = """
    import atexit, gzip, io, logging, logging.config, logging.handlers, multiprocessing, os
    import ctypes, operator, signal, subprocess, sys, threading, time
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from functools import partial
    from pathlib import Path
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG, BaseOperator, Variable, task
    import team_helper

    OUT, HERE, KEPT = Path(os.environ["OUT"]), Path(__file__).parent, []

    class Raising(logging.Handler):
        def emit(self, record):
            raise RuntimeError("the handler is broken")

    def lose_stdout():
        sys.stdout = sys.stderr = io.StringIO()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    root = logging.getLogger()
    TAMPERINGS = {
        "disabled": lambda: logging.disable(logging.CRITICAL),
        "no_handlers": lambda: root.handlers.clear(),
        "to_a_file": lambda: logging.basicConfig(force=True, filename=os.devnull),
        "dict_config": lambda: logging.config.dictConfig({"version": 1}),
        "formatter": lambda: root.handlers[0].setFormatter(logging.Formatter("%(name)s")),
        "raising_handler": lambda: logging.getLogger("airflow.task").addHandler(Raising()),
        "closed_stdout": lambda: sys.stdout.close(),
        "lost_stdout": lose_stdout,
    }

    def square(n):
        return n * n

    class Structured(BaseOperator):
        def execute(self, context):
            self.log.bind(table="orders", gone=1).unbind("gone").info("%d rows", 3, share="5%")
            self.log.warning(event="by name", level="high")
            return isinstance(self.log, logging.Logger)

    with DAG("process"):
        @task
        def fail(how):
            TAMPERINGS[how]()
            raise KeyError(f"failed after {how}")

        for how in TAMPERINGS:
            fail.override(task_id=how)(how)

        @task
        def leave_work():
            KEPT.extend([open(OUT / "plain", "w"), gzip.open(OUT / "packed", "wt")])
            for file in KEPT:
                file.write("kept")
            buffer = logging.handlers.MemoryHandler(100, target=logging.FileHandler(OUT / "log"))
            logging.getLogger("buffered").addHandler(buffer)
            logging.getLogger("buffered").info("kept")
            threading.Timer(0.3, (OUT / "thread").write_text, ["kept"]).start()
            atexit.register(lambda: ThreadPoolExecutor().submit(print, "the handler ran").result())
            KEPT.append(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            KEPT[-1].submit(int).result()
            atexit.register(lambda: 1 / 0)
            KEPT.append(pool := ThreadPoolExecutor())
            pool.submit(lambda: time.sleep(0.3) or (OUT / "pool").write_text("kept"))

        @task
        def read_work():
            return sorted(path.name for path in OUT.iterdir() if path.stat().st_size)

        @task
        def endless_thread():
            threading.Thread(target=threading.Event().wait, name="poller").start()

        @task
        def set_greeting():
            Variable.set("greeting", "hello")
            return os.environ["ORCHESTRATOR_TASK"]

        @task
        def pool():
            with multiprocessing.get_context("spawn").Pool(1) as workers:
                return [workers.map(square, [2, 3]), workers.apply(team_helper.greeting)]

        @task
        def terminated_fork():
            if (pid := os.fork()) == 0:
                # No step of Python's comes between the two, so no handler of Python's could run.
                terminate = partial(ctypes.CDLL(None).kill, os.getpid(), signal.SIGTERM)
                list(map(operator.call, [terminate, partial(os._exit, 0)]))
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

        @task
        def terminated_at_once():
            def exit_code():
                (fork := multiprocessing.get_context("fork").Process(target=signal.pause)).start()
                fork.terminate()
                fork.join(5)
                fork.kill()
                return fork.exitcode

            return all(exit_code() == -signal.SIGTERM for _ in range(20))

        @task
        def after_its_task(variable):
            env = {**os.environ, "ORCHESTRATOR_TASK": variable}
            script = [sys.executable, HERE / "team_helper.py"]
            errors = subprocess.run(script, env=env, capture_output=True, text=True).stderr
            return errors.splitlines()[-1]

        def bash(name, command):
            return BashOperator(task_id=name, bash_command=command)

        Structured(task_id="structured")
        leave_work() >> read_work()
        endless_thread()
        terminated_fork()
        terminated_at_once()
        greeted = set_greeting()
        after_its_task(greeted)
        greeted >> [
            pool(),
            bash("script", f"python {HERE}/team_helper.py"),
            bash("variables", "airflow variables set n -5 && airflow variables get n"),
            bash("trigger", "airflow dags trigger -r nightly -c '{\\"n\\": 1}' -o json other"),
            bash("unknown_dag", "airflow dags trigger nothing"),
            bash("unserved", "cd /; airflow db clean"),
        ]

    with DAG("other"):
        bash("report", "echo given {{ dag_run.conf.n }}")
"""
TAMPERINGS = (
    *("disabled", "no_handlers", "to_a_file", "dict_config", "formatter", "raising_handler"),
    *("closed_stdout", "lost_stdout"),
)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def done(orchestrator, tmp_path_factory, out):
    folder = tmp_path_factory.mktemp("process")
    write(folder / "team_helper.py", HELPER)
    write(folder / "process.py", DAGS)
    env = {"OUT": out, "VIRTUAL_ENV": None}
    return orchestrator("run", folder, "--dag", "process", "--json", code=1, env=env)


def returned(done, task_id):
    return done.json["tasks"][task_id]["return_value"]


@pytest.mark.parametrize("how", TAMPERINGS)
def test_whatever_a_task_does_to_logging_its_failure_reaches_its_log(done, how):

    assert f"failed after {how}" in done.json["tasks"][how]["reason"]
    assert any(
        how in line and 'raise KeyError(f"failed after {how}")' in line
        for line in done.err.splitlines()
    )


def test_keywords_follow_the_message(done):
    assert "INFO - 3 rows table='orders' share='5%'\n" in done.err
    assert "WARNING - by name level='high'\n" in done.err
    assert returned(done, "structured") is True


def test_files_log_handlers_and_threads_finish_before_the_next_task_starts(done, out):
    assert returned(done, "read_work") == ["log", "packed", "plain", "pool", "thread"]
    assert gzip.decompress((out / "packed").read_bytes()) == b"kept"
    assert "the handler ran" in done.err and "ZeroDivisionError" in done.err
    assert done.err.count("Stopping the threads") == 1  # which is another task's
    assert "exit handlers were still running" not in done.err


def test_a_thread_that_never_ends_is_stopped_and_named(done):
    assert states(done.json)["endless_thread"] == "success"
    assert "has ended: poller." in done.err


def test_sigterm_kills_a_tasks_fork_even_in_native_code(done):
    """Or a pool would wait for ever for a worker that was about to wait for a lock."""
    assert returned(done, "terminated_fork") == -signal.SIGTERM


def test_sigterm_kills_a_tasks_fork_that_has_only_just_begun(done):
    assert returned(done, "terminated_at_once") is True


def test_a_fresh_python_has_the_dag_files_functions_and_the_variables(done):
    assert returned(done, "pool") == [[4, 9], "hello"]
    assert returned(done, "script") == "hello"


def test_a_program_loses_its_rights_when_its_task_ends(done):
    assert "The task that started this program has ended." in returned(done, "after_its_task")


def test_outside_a_task_there_is_no_airflow():
    command = [sys.executable, "-c", "import airflow"]
    result = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert "No module named 'airflow'" in result.stderr


def test_the_airflow_command_triggers_runs_and_keeps_variables(done):
    assert returned(done, "variables") == "-5"
    assert '"dag_run_id": "nightly"' in returned(done, "trigger")
    assert "It triggered other nightly: success" in done.err and "given 1" in done.err


def test_the_airflow_command_says_why_it_fails(done):
    assert states(done.json)["unknown_dag"] == states(done.json)["unserved"] == "failed"
    assert "no DAG 'nothing'" in done.err
    assert "`airflow db clean` does not work in a task" in done.err
