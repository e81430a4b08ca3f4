"""A bundle of `probe` tasks, and the folder through which a test steers and watches them."""

import json
import secrets
import shutil
import textwrap
from pathlib import Path

import psutil
from support.command import wait_for, write

_HEADER = """\
import os, signal, subprocess, sys, time
from datetime import datetime, timedelta, timezone
from airflow.sdk import DAG, Asset, Param, TaskGroup, Variable, chain, task
from probe import FOLDER, begin, callback, wait_while_held, note, step, steps
ID = {dag_id!r}
AGAIN = {{"retries": 1, "retry_delay": timedelta(0)}}
"""


class ProbeBundle:
    def __init__(self, folder):
        self.folder, self.bundle = folder, folder / "bundle"
        self.dag_id = f"dag_{secrets.token_hex(4)}"
        self.file = self.bundle / "pipeline.py"
        (folder / "locks").mkdir(parents=True)
        (folder / "journal").touch()
        write(self.bundle / "probe.txt", str(folder))
        shutil.copy(Path(__file__).parent / "dag_files" / "probe.py", self.bundle)

    def write(self, body):
        """`body` has ID, AGAIN and all of `probe` to hand."""
        self.file.write_text(_HEADER.format(dag_id=self.dag_id) + textwrap.dedent(body))
        return self.file

    def submit(self, cluster, body):
        self.write(body)
        return cluster.submit(self.bundle, "--name", self.dag_id)

    def start(self, cluster, body, **trigger):
        self.submit(cluster, body)
        return cluster.trigger(self.dag_id, **trigger)

    def hold(self, *names):
        """Each is a task id, "task#try" or "all"."""
        for name in names:
            (self.folder / f"hold-{name}").touch()

    def fail(self, name):
        (self.folder / f"fail-{name}").touch()

    def release(self, name="*"):
        for order in self.folder.glob(f"hold-{name}"):
            order.unlink()

    def stop_failing(self):
        for order in self.folder.glob("fail-*"):
            order.unlink()

    def journal(self, event=None, **wanted):
        *lines, _unfinished = (self.folder / "journal").read_text().split("\n")
        wanted |= {"event": event} if event else {}
        return [entry for entry in map(json.loads, lines) if wanted.items() <= entry.items()]

    def wait_for(self, event, count=1, seconds=60, **wanted):
        def enough():
            return found if len(found := self.journal(event, **wanted)) >= count else None

        return wait_for(enough, f"{count} of {event} {wanted}", seconds)

    def most_at_once(self, counts=lambda entry: 1):
        running = most = 0
        for entry in self.journal():
            running += {"start": 1, "end": -1}.get(entry["event"], 0) * counts(entry)
            most = max(most, running)
        return most


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_dead(*pids, seconds=30):
    wait_for(lambda: not any(map(is_alive, pids)), f"the death of {pids}", seconds)


# For a DAG's body: a task that leaves processes of every kind behind, and notes their ids.
SPAWNER = """
def spawn():
    lock = begin()
    pids = [os.getpid()]
    for script in ("sleep 600", "setsid sleep 600"):
        command = ["bash", "-c", f"{script} >/dev/null 2>&1 & echo $!"]
        pids.append(int(subprocess.run(command, stdout=subprocess.PIPE, pass_fds=[lock]).stdout))
    note("spawned", pids=pids)
    wait_while_held()
"""
