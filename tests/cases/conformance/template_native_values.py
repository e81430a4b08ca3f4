"""What native rendering makes of text."""

from datetime import datetime

from airflow import DAG
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "template_native_values",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    render_template_as_native_obj=True,
):
    for name, text in {
        "plain_digits": "007",
        "plain_number": "12",
        "plain_list": "[1, 2]",
        "quoted": "'{{ ds }}'",
        "joined": "{{ 1 }}{{ 2 }}",
        "none": "{{ None }}",
        "empty": "",
        "date": "{{ ds }}",
        "true": "{{ 1 == 1 }}",
        "object": "{{ logical_date }}",
        "undefined": "{{ nothing }}",
    }.items():
        step(name, lambda value: [type(value).__name__, str(value)], op_args=[text])
