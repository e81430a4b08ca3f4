"""A task id with a space."""

from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("load_bad_task_id", start_date=datetime(2024, 1, 1), schedule=None):
    step("two words")
