"""What a task registers with atexit, as buffering clients do to flush, runs, as in Airflow 3."""

import atexit
import time
from pathlib import Path
from tempfile import gettempdir

from airflow.sdk import DAG, task


def outbox(run_id):
    return Path(gettempdir()) / f"atexit_handlers_{run_id}"


with DAG("atexit_handlers"):

    @task
    def send(run_id=None):
        buffered = ["opened", "paid"]
        atexit.register(lambda: outbox(run_id).write_text(",".join(buffered)))

    @task
    def check(run_id=None):
        time.sleep(2)
        assert outbox(run_id).exists(), "the handler never ran"
        outbox(run_id).unlink()

    send() >> check()
