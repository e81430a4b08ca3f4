"""A task that a branch or a short circuit rules out is skipped, though a failure reached it first."""

from datetime import datetime

from airflow.providers.standard.operators.python import (
    BranchPythonOperator,
    PythonOperator,
    ShortCircuitOperator,
)
from airflow.sdk import DAG


def succeed():
    return "ran"


def fail():
    raise RuntimeError("planned failure")


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("branch_overrules_failure", start_date=datetime(2024, 1, 1), schedule=None) as dag:
    broken = step("broken", fail)
    BranchPythonOperator(
        task_id="branch", python_callable=lambda: None, trigger_rule="all_done"
    ).set_upstream(broken)
    [broken, dag.get_task("branch")] >> step("not_chosen")
    gate = ShortCircuitOperator(
        task_id="gate", python_callable=lambda: False, trigger_rule="all_done"
    )
    broken >> gate >> step("near") >> step("far")
    broken >> dag.get_task("far")
