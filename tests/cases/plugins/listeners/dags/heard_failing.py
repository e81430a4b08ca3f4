from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException
from journal import note


def callback(kind):
    def call(context):
        ti = context["ti"]
        note(f"{ti.task_id}[{ti.map_index}] try {ti.try_number}", f"{kind} callback")

    return call


kinds = ("execute", "success", "retry", "failure", "skipped")
callbacks = {f"on_{kind}_callback": callback(kind) for kind in kinds}

with DAG("heard_failing", schedule=None, start_date=datetime(2024, 1, 1), default_args=callbacks):

    @task(retries=1, retry_delay=timedelta(0))
    def flaky(ti=None):
        if ti.try_number == 1:
            raise ConnectionError("not yet")

    @task(on_success_callback=None)  # which Airflow 2.11 would call as well
    def skips():
        raise AirflowSkipException("nothing to do")

    @task
    def fails():
        raise ValueError("no rows")

    @task
    def never_runs():
        pass

    flaky(), skips()
    fails() >> never_runs()
