"""A branch before a mapped task and a teardown, and a branch that is mapped itself."""

from datetime import datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("branch_mapped_and_teardown", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def numbers():
        return [1, 2]

    @task
    def echo(value):
        return value

    @task.branch
    def choose(choice):
        return choice

    choose("chosen") >> [step("chosen"), echo.expand(value=numbers()), step("tidy").as_teardown()]
    choose.override(task_id="each").expand(choice=["left", "left"]) >> [step("left"), step("right")]
