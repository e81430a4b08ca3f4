from datetime import datetime

from airflow import DAG
from airflow.decorators import task


def add_tasks(join_rule):
    @task
    def weigh():
        return 4

    @task.branch
    def choose(kilos: int) -> str:
        return "freight" if kilos > 30 else "parcel"

    @task
    def freight(): ...

    @task
    def parcel(): ...

    @task(trigger_rule=join_rule)
    def invoice(): ...

    choose(weigh()) >> [freight(), parcel()] >> invoice()


for rule in ("all_success", "none_failed_min_one_success"):
    with DAG(f"shipping_{rule}", start_date=datetime(2024, 1, 1), schedule=None):
        add_tasks(rule)
