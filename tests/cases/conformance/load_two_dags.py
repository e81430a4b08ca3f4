"""An edge between two DAGs."""

from datetime import datetime

from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("load_two_dags", start_date=datetime(2024, 1, 1), schedule=None):
    step("a") >> EmptyOperator(task_id="b", dag=DAG("another", schedule=None))
