"""A mapped task whose input failed or was skipped ends so, under any rule."""

from datetime import datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException


def succeed():
    return "ran"


def fail():
    raise RuntimeError("planned failure")


def skip():
    raise AirflowSkipException("planned skip")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("map_failed_input_whatever_the_rule", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def echo(value):
        return value

    broken, skipped = step("broken", fail), step("skipped", skip)
    for rule in (
        "all_done",
        "all_failed",
        "none_failed",
        "none_skipped",
        "one_failed",
        "one_success",
    ):
        echo.override(task_id=f"broken_{rule}", trigger_rule=rule).expand(value=broken.output)
        echo.override(task_id=f"skipped_{rule}", trigger_rule=rule).expand(value=skipped.output)
