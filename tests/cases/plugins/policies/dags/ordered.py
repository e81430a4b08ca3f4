from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator
from company import LongestNameFirst
from journal import note


def run(ti):
    note("order", ti.task_id)


one_at_a_time = {"python_callable": run, "pool": "single"}

with DAG("ordered", schedule=None, start_date=datetime(2024, 1, 1)):
    PythonOperator(task_id="a", weight_rule=LongestNameFirst(), **one_at_a_time)
    PythonOperator(task_id="bbb", weight_rule="company.LongestNameFirst", **one_at_a_time)
    PythonOperator(task_id="plain", priority_weight=20, **one_at_a_time)
    PythonOperator(task_id="raised", **one_at_a_time)
    PythonOperator(task_id="cccccccc", weight_rule=LongestNameFirst(), **one_at_a_time)
