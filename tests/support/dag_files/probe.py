"""Tasks that keep their own record, in a file, and do as files beside it say."""

import fcntl
import json
import os
import time
from pathlib import Path

from airflow.sdk import get_current_context, task

FOLDER = Path(__file__).with_name("probe.txt").read_text()


def note(event, ti=None, **more):
    ti = ti or get_current_context()["ti"]
    entry = {"event": event, "run": ti.run_id, "task": ti.task_id, "index": ti.map_index}
    entry |= {"try": ti.try_number, "pid": os.getpid(), **more}
    with Path(FOLDER, "journal").open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


def begin():
    """Returns a lock that children inherit, so any survivor of an earlier try shows."""
    ti = get_current_context()["ti"]
    name = f"{ti.dag_id}.{ti.run_id}.{ti.task_id}.{ti.map_index}"
    lock = os.open(Path(FOLDER, "locks", name), os.O_CREAT | os.O_RDWR)
    os.set_inheritable(lock, True)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        note("overlap")
    print(f"began try {ti.try_number}")
    note("start")
    return lock


def is_told(order):
    ti = get_current_context()["ti"]
    names = ("all", ti.task_id, f"{ti.task_id}#{ti.try_number}")
    return any(Path(FOLDER, f"{order}-{name}").exists() for name in names)


def wait_while_held():
    while is_told("hold"):
        time.sleep(0.02)


def work(item=None, seconds=0):
    begin()
    time.sleep(seconds)
    wait_while_held()
    note("end")
    if is_told("fail"):
        raise RuntimeError("told to fail")
    return item


def step(task_id, *arguments, **options):
    return task(task_id=task_id, **options)(work)(*arguments)


def steps(task_id, count, seconds=0, **options):
    mapped = task(task_id=task_id, **options)(work).partial(seconds=seconds)
    return mapped.expand(item=list(range(count)))


def callback(event):
    return lambda context: note(event, context["ti"], error=str(context.get("exception")))
