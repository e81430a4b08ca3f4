"""`fan` in a file like most: it imports a provider, and reads the clock and a Variable."""

import os
from datetime import datetime, timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Variable

WAREHOUSE = Variable.get("warehouse", default="none")


def pid() -> int:
    assert PostgresHook.conn_type == "postgres"
    assert WAREHOUSE == "staging"
    return os.getpid()


def step(name: str) -> PythonOperator:
    return PythonOperator(task_id=name, python_callable=pid)


with DAG(
    "ordinary",
    start_date=datetime.now() - timedelta(days=1),
    schedule=None,
    max_active_tasks=64,
    max_active_runs=64,
):
    step("split") >> [step(f"part_{i}") for i in range(200)] >> step("join")
