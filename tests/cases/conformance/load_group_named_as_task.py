"""A group and a task cannot share an id."""

from datetime import datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, TaskGroup


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("load_group_named_as_task", start_date=datetime(2024, 1, 1), schedule=None):
    step("same")
    TaskGroup("same")
