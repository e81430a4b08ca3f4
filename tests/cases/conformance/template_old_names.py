"""Airflow 2's older date names in a manual run of a cron DAG in another time zone."""

import pendulum

from airflow import DAG
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "template_old_names",
    start_date=pendulum.datetime(2024, 1, 1, tz="Europe/Berlin"),
    schedule_interval="30 2 * * *",
) as dag:
    for name, text in {
        "days": "{{ next_ds }} {{ prev_ds }} {{ yesterday_ds }} {{ tomorrow_ds_nodash }} {{ next_ds_nodash }}",
        "dates": "{{ execution_date }} {{ next_execution_date }} {{ prev_execution_date }} {{ prev_execution_date_success }}",
        "interval": "{{ data_interval_start }} {{ data_interval_end.in_timezone(dag.timezone) }}",
        "run": "{{ dag_run.external_trigger }} {{ dag_run.execution_date }} {{ ti.execution_date }} {{ test_mode }}",
        "schedule": "{{ dag.schedule_interval }} {{ dag.following_schedule(execution_date) }} {{ dag.start_date }} {{ task.start_date }}",
    }.items():
        step(name, lambda value: value, op_args=[text])
