"""An empty list, a number and a grandchild as a branch's choice."""

from datetime import datetime

from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import BranchPythonOperator


with DAG("branch_odd_choices", start_date=datetime(2024, 1, 1), schedule=None):
    for name, choice in {
        "nothing": lambda: [],  # noqa: PIE807
        "number": lambda: 1,
        "empty_text": lambda: "",
        "grandchild": lambda: "grandchild_c",
        "itself": lambda: "itself",
        "twice": lambda: ["twice_a", "twice_a", "twice_b"],
        "false": lambda: False,
    }.items():
        a, b, c = (EmptyOperator(task_id=f"{name}_{x}") for x in "abc")
        BranchPythonOperator(task_id=name, python_callable=choice) >> [a, b]
        a >> c
