"""In Airflow 2's failure and retry callbacks, traceback.format_exc() is the task's traceback."""

import traceback
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import gettempdir

from airflow import DAG
from airflow.decorators import task


def alert_file(run_id, try_number):
    return Path(gettempdir()) / f"callback_traceback_{run_id}_{try_number}"


def alert(context):
    alert_file(context["run_id"], context["ti"].try_number).write_text(traceback.format_exc())


with DAG("callback_traceback", start_date=datetime(2024, 1, 1), schedule_interval=None):

    @task(retries=1, retry_delay=timedelta(0), on_retry_callback=alert, on_failure_callback=alert)
    def load():
        raise KeyError("order_id")

    @task(trigger_rule="all_done", retries=2, retry_delay=timedelta(seconds=1))
    def check(run_id=None):
        alerts = [alert_file(run_id, n).read_text() for n in (1, 2)]
        assert all("KeyError: 'order_id'" in text for text in alerts), alerts

    load() >> check()
