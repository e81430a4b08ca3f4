"""Callbacks get the exception, come in lists, and on_execute runs before the task."""

from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def fail():
    raise RuntimeError("planned failure")


def skip():
    raise AirflowSkipException("planned skip")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "callback_effects",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retry_delay": timedelta(0)},
):
    seen = []

    def remember(context):
        seen.append(context["ti"].task_id)

    def explode(context):
        raise RuntimeError("planned failure")

    step(
        "listed",
        lambda: [seen.pop() for _ in range(2)],
        on_execute_callback=[remember, explode, remember],
    )
    step("pre_skips", pre_execute=lambda context: skip())
    step("pre_fails", pre_execute=explode, retries=1)
    step("post_fails", lambda: None, post_execute=lambda context, result: fail())
    step("skip_in_callback", on_execute_callback=lambda context: skip())
    EmptyOperator(task_id="empty_on_execute", on_execute_callback=explode)
    EmptyOperator(task_id="empty_on_failure", on_failure_callback=explode)
    EmptyOperator(task_id="empty_pre_execute", pre_execute=explode)

    @task.run_if(lambda context: False)
    @task
    def not_run():
        return 1

    @task.skip_if(lambda context: False)
    @task
    def not_skipped():
        return 1

    not_run()
    not_skipped()
