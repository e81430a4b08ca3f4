"""Pulling from a mapped task, mapping over one that returned None, and skipping in map()."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException


with DAG("map_pulls_and_chains", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def half(number):
        return None if number % 2 else number // 2

    halves = half.expand(number=[2, 3, 4])

    @task
    def pull(ti=None):
        return {
            "all": list(ti.xcom_pull(task_ids="half")),
            "one": ti.xcom_pull(task_ids="half", map_indexes=2),
            "some": list(ti.xcom_pull(task_ids="half", map_indexes=[2, 0])),
            "absent": ti.xcom_pull(task_ids="half", map_indexes=9),
        }

    @task
    def measure(values):
        return [len(values), values[0], values[-1], sum(values)]

    @task
    def echo(value):
        return value

    def not_two(value):
        if value == 2:
            raise AirflowSkipException
        return value * 10

    halves >> pull()
    measure(halves)
    echo.expand(value=halves)
    echo.override(task_id="filtered").expand(
        value=echo.override(task_id="list")([1, 2]).map(not_two)
    )
    echo.override(task_id="joined").expand(
        value=echo.override(task_id="a")([1]).concat(echo.override(task_id="b")([2, 3]))
    )
