"""Only all_success may follow a setup."""

from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("load_rule_after_setup", start_date=datetime(2024, 1, 1), schedule=None):
    step("open").as_setup() >> step("work", trigger_rule="all_done")
