"""Groups without a prefix, empty groups, lists of groups and results of group functions."""

from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.operators.python import PythonOperator
from airflow.utils.task_group import TaskGroup


def succeed():
    return "ran"


def fail():
    raise RuntimeError("planned failure")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "group_ids_and_edges",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retry_delay": timedelta(0)},
):

    @task
    def echo(value):
        return value

    with TaskGroup("outer") as outer:
        with TaskGroup("bare", prefix_group_id=False):
            step("inside")
        echo(1)
        echo(2)
    step("explicit", fail, task_group=outer)
    with TaskGroup("hollow") as hollow:
        pass
    step("before", fail) >> hollow >> step("after_hollow")

    @task_group(group_id="pair", default_args={"retries": 1})
    def pair(value):
        step("aside", fail)
        return echo(value)

    first = pair(1)
    first >> step("after_result")
    echo(pair.override(group_id="other")(first))
    pair(3)
    [outer, hollow] >> step("end", trigger_rule="one_failed")
