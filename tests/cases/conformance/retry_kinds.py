"""Which faults are retried."""

import sys
from datetime import datetime, timedelta

from airflow import DAG
from airflow.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
)
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def fail():
    raise RuntimeError("planned failure")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "retry_kinds",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retry_delay": timedelta(0)},
):

    def raises(error):
        def action():
            raise error

        return action

    for error in (
        AirflowException,
        AirflowFailException,
        AirflowSkipException,
        AirflowSensorTimeout,
        AirflowTaskTimeout,
        TimeoutError,
        StopIteration,
    ):
        step(error.__name__, raises(error("planned")), retries=1)
    step("exit_3", lambda: sys.exit(3), retries=1)
    step("bad_template", lambda x: x, op_args=["{{ nothing }}"], retries=1)
    step("bad_result", object, retries=1)
    step("retries_none", fail, retries=None)
    step("retries_text", fail, retries="1")
    step("seconds", fail, retries=1, retry_delay=0.1)
    step(
        "backoff",
        fail,
        retries=2,
        retry_exponential_backoff=True,
        max_retry_delay=timedelta(seconds=0.1),
    )
