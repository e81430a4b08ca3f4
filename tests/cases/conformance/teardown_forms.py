"""Decorators, the with form, several setups, and a skipped setup."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import setup, task, teardown
from airflow.exceptions import AirflowSkipException
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def fail():
    raise RuntimeError("planned failure")


def skip():
    raise AirflowSkipException("planned skip")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("teardown_forms", start_date=datetime(2024, 1, 1), schedule=None):

    @setup
    def create():
        return "id"

    @task
    def use(name):
        raise RuntimeError("planned failure")

    @teardown
    def remove(name):
        return name

    made = create()
    use(made) >> remove(made)

    with step("close").as_teardown(setups=step("open")):
        step("inside", skip) >> step("further")

    good, bad = step("good"), step("bad", fail)
    [good, bad] >> step("both") >> step("undo").as_teardown(setups=[good, bad])

    unneeded = step("unneeded", skip)
    (
        unneeded
        >> step("work")
        >> step("lenient", trigger_rule="all_done")
        >> step("tidy").as_teardown(setups=unneeded)
    )
