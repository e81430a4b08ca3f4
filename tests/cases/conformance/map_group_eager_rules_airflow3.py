"""Which indexes one_failed looks at in a mapped group, and when it does not expand."""

from datetime import datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task, task_group


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("map_group_eager_rules_airflow3", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def numbers():
        return [0, 1]

    @task
    def divide(number):
        return 1 // number

    @task_group
    def each(number):
        divide(number) >> step("on_failure", trigger_rule="one_failed")
        step("fine") >> step("never", trigger_rule="one_failed")

    each.expand(number=numbers())
