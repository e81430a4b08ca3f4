"""In a mapped group a short circuit pushes its result, and does not reach past its children."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.exceptions import AirflowSkipException
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def skip():
    raise AirflowSkipException("planned skip")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("map_group_short_circuit", start_date=datetime(2024, 1, 1), schedule=None):

    @task.short_circuit
    def gate(is_open):
        return is_open

    @task(trigger_rule="all_done")
    def far(is_open):
        return is_open

    @task_group
    def each(is_open):
        gate(is_open) >> step("near", skip) >> far(is_open)

    each.expand(is_open=[True, False])
