"""chain() needs neighbouring lists of one length."""

from datetime import datetime

from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("load_uneven_chain", start_date=datetime(2024, 1, 1), schedule=None):
    chain([step("a"), step("b")], [step("c"), step("d"), step("e")])
