"""What counts as false, and a short circuit with nothing after it."""

from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator, ShortCircuitOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("short_circuit_values", start_date=datetime(2024, 1, 1), schedule=None):
    for name, value in {
        "zero": 0,
        "text": "False",
        "none": None,
        "list": [],
        "dict": {"a": 0},
    }.items():
        ShortCircuitOperator(task_id=name, python_callable=lambda v: v, op_args=[value]) >> step(
            f"after_{name}"
        )
    ShortCircuitOperator(task_id="last", python_callable=lambda: False)
    (
        ShortCircuitOperator(task_id="only_teardown", python_callable=lambda: False)
        >> step("tidy").as_teardown()
    )
