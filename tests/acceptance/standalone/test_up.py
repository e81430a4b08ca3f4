import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import requests
from support.command import PROGRAM, Command, clean_environment, wait_for
from support.flower_login import open_flower
from support.ports import free_port

GREETING = """
from airflow.decorators import dag, task

@dag(schedule=None)
def greeting():
    @task
    def greet():
        return {word!r}
    greet()

greeting()
"""

STUBBORN = """
from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG("stubborn", schedule=None):
    BashOperator(task_id="wait", bash_command="setsid sleep 600 & echo $! > '{pid_file}'; wait")
"""

# Root's Python may lie in a closed home, so the plain user keeps the right to reach files.
AS_NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
    "--securebits=+no_setuid_fixup",
    *("env", "PYTHONDONTWRITEBYTECODE=1"),
]


class Up:
    """`orchestrator up` and the client commands, in one home."""

    def __init__(self, folder, prefix=()):
        self.home = folder / "a home"
        self.dags = folder / "dags"
        self.dags.mkdir()
        self.port = free_port()
        self.process = None
        self.seen = set()
        self._output = folder / "output"
        self._program = [*prefix, *PROGRAM]
        self.cli = Command(ORCHESTRATOR_HOME=self.home)

    def start(self, *options):
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*self._program, "up", "--port", str(self.port), "--slots", "2", *options],
                env=clean_environment(ORCHESTRATOR_HOME=self.home),
                stdout=output,
                stderr=output,
            )
        self.wait_to_say("Ready")
        self.family()

    def stop(self, number=signal.SIGINT):
        self.family()
        self.process.send_signal(number)
        return self.process.wait(60)

    def output(self):
        return self._output.read_text()

    def wait_to_say(self, words):
        wait_for(lambda: words in self.output() or self.process.poll() is not None, words)
        assert words in self.output()

    def json(self, *arguments):
        return self.cli(*arguments, "--json").json

    def wait_for_greeting(self):
        wait_for(lambda: self.cli("runs", "list", "greeting", code=None).code == 0, "the DAG")

    def write_greeting(self, word):
        (self.dags / "greeting.py").write_text(GREETING.format(word=word))

    def greet(self):
        return self.json("dags", "trigger", "greeting", "--wait")["tasks"]["greet"]["return_value"]

    def family(self):
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.seen.update(family)
        return family

    def service(self, name):
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if child.name().startswith(name) or name in child.cmdline():
                    return child
        return None

    def survivors(self):
        alive = []
        for process in self.seen:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def start_stubborn_task(self):
        pid_file = self.dags.parent / "pid"
        (self.dags / "stubborn.py").write_text(STUBBORN.format(pid_file=pid_file))
        self.start("--dags", self.dags)
        self.json("dags", "trigger", "stubborn")
        pid = wait_for(lambda: pid_file.exists() and pid_file.read_text(), "the task")
        self.seen.add(psutil.Process(int(pid)))

    def close(self):
        if self.process and self.process.poll() is None:
            self.stop()


@pytest.fixture
def up(tmp_path):
    up = Up(tmp_path)
    yield up
    up.close()


def test_up_runs_a_dag_behind_passwords_and_keeps_the_run_across_a_restart(up):
    up.write_greeting("hello")
    up.start("--dags", up.dags)
    assert up.greet() == "hello"
    server, flower = re.findall(r"http://\S+", up.output())[:2]
    password = (up.home / "flower" / "password").read_text().strip()
    assert server == f"http://127.0.0.1:{up.port}"
    assert requests.get(f"{server}/api/v1/dags").status_code == 401
    assert requests.get(flower).status_code == 401
    assert requests.get(flower, auth=("admin", password)).status_code == 200
    assert (
        "Flower</title>" in open_flower(server, (up.home / "admin-token").read_text().strip()).text
    )
    for name in (".", "cluster.json", "secret-key", "admin-token", "logs", "postgres", "redis"):
        assert (up.home / name).stat().st_mode & 0o077 == 0, name

    assert "already running" in up.cli("up", "--port", free_port(), code=2).err
    assert (up.home / "cluster.json").exists()

    assert up.stop(signal.SIGINT) == 0
    assert not up.survivors()
    assert not (up.home / "cluster.json").exists()
    assert "orchestrator up" in up.cli("runs", "list", "greeting", code=3).err

    for name in ("admin-token", "worker-token"):
        (up.home / name).write_text("orc_revoked")
    up.start()
    assert [run["state"] for run in up.json("runs", "list", "greeting")] == ["success"]
    assert "unchanged" in up.cli("submit", up.dags).out
    assert up.stop(signal.SIGHUP) == 0
    assert not up.survivors()


def test_a_saved_file_is_submitted_again_and_a_load_error_does_not_stop_up(up):
    (up.dags / "greeting.py").write_text("from airflow import DAG\nDAG(undefined_name)\n")
    up.start("--dags", up.dags)
    assert "undefined_name" in up.output()
    up.write_greeting("mended")
    up.wait_for_greeting()
    assert up.greet() == "mended"


def test_services_that_die_are_restarted(up):
    up.write_greeting("back")
    up.start("--dags", up.dags)
    for name in ("postgres", "redis", "worker"):
        up.service(name).kill()
        up.wait_to_say(f"{name} stopped")
    up.wait_for_greeting()
    assert up.greet() == "back"
    assert not up.service("worker").environ().get("ORCHESTRATOR_DATABASE_URL")


def test_stopping_ends_a_running_task_and_what_it_started(up):
    up.start_stubborn_task()
    assert up.stop(signal.SIGTERM) == 0
    assert not up.survivors()


def test_ctrl_c_names_the_running_task_and_waits_until_it_comes_again(up):
    up.start_stubborn_task()
    up.family()
    up.process.send_signal(signal.SIGINT)
    up.wait_to_say("Ctrl-C again")
    assert re.search(r"  stubborn manual\S+ wait\n", up.output())
    with pytest.raises(subprocess.TimeoutExpired):
        up.process.wait(4)  # longer than tasks get after any other signal
    assert up.stop(signal.SIGINT) == 0
    assert not up.survivors()


def test_a_killed_up_leaves_no_process_and_starts_again(up):
    up.start_stubborn_task()
    up.stop(signal.SIGKILL)
    wait_for(lambda: not up.survivors(), "every process to end")
    up.start()
    assert len(up.json("runs", "list", "stubborn")) == 1


def test_a_plain_user_can_run_up():
    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp())
        cleanup.callback(shutil.rmtree, folder)
        folder.chmod(0o777)
        up = Up(folder, AS_NOBODY if os.geteuid() == 0 else ())
        cleanup.callback(up.close)
        up.write_greeting("plain")
        up.start("--dags", up.dags)
        assert up.greet() == "plain"
        owners = set()
        for process in up.family():
            with suppress(psutil.NoSuchProcess):
                owners.add(process.uids().real)
        assert owners == {os.geteuid() or 65534}


def test_a_taken_port_is_refused_with_the_way_out(up):
    with socket.create_server(("127.0.0.1", up.port)):
        done = up.cli("up", "--port", up.port, code=2)
    assert str(up.port) in done.err and "--port" in done.err


def test_a_missing_program_is_reported_with_its_install_command(up, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "apt-get").touch(mode=0o755)
    done = up.cli("up", "--port", up.port, env={"PATH": programs}, code=3)
    assert "apt-get install redis-server" in done.err


def test_a_service_that_cannot_start_stops_up_with_the_end_of_its_log(up):
    up.home.mkdir(mode=0o700)
    (up.home / "secret-key").write_text("not a key")
    done = up.cli("up", "--port", up.port, code=3)
    assert ".log:" in done.err and "ORCHESTRATOR_SECRET_KEY is not a key" in done.err
    assert not (up.home / "postgres" / "data" / "postmaster.pid").exists()
