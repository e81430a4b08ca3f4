"""A task that uses a mapped group's item is downstream of the task that made the list."""

from datetime import datetime

from airflow.sdk import DAG, task, task_group
from airflow.sdk.exceptions import AirflowSkipException


with DAG("map_group_item_makes_an_edge", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def numbers():
        return [0, 1]

    @task
    def first(number):
        raise AirflowSkipException

    @task(trigger_rule="none_failed_min_one_success")
    def second(number):
        return number

    @task_group
    def each(number):
        first(number) >> second(number)

    each.expand(number=numbers())
