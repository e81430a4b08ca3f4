"""Falsy results, keys that are pushed twice, and multiple_outputs by annotation."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG("xcom_odd_values", start_date=datetime(2024, 1, 1), schedule=None):
    for name, value in {
        "zero": 0,
        "false": False,
        "text": "",
        "list": [],
        "big": 2**70,
        "emoji": "é✓\n",
    }.items():
        step(name, lambda v: v, op_args=[value])

    @task
    def annotated() -> dict[str, int]:
        return {"a": 1}

    @task(multiple_outputs=True)
    def several(value):
        return value

    @task
    def pushes(ti=None):
        ti.xcom_push("k", [1])
        ti.xcom_push(key="null", value=None)
        ti.xcom_push("numbers", {1: "a"})

    @task
    def pushes_its_result(ti=None):
        ti.xcom_push("return_value", "pushed")

    @task
    def twice(ti=None):
        ti.xcom_push("k", 1)
        ti.xcom_push("k", 2)
        return ti.xcom_pull(task_ids="twice", key="k")

    @task
    def pulls(ti=None):
        return [ti.xcom_pull("pushes", key=key) for key in ("k", "null", "numbers", "no")] + [
            list(ti.xcom_pull(["pushes"], key="k"))
        ]

    @task
    def echo(value):
        return value

    echo({"nested": [annotated()["a"]]})
    echo.override(task_id="no_such_key")(annotated.override(task_id="again")()["b"])
    several.override(task_id="not_a_dict")([1])
    several.override(task_id="number_keys")({1: 2})
    several.override(task_id="nothing")(None)
    pushes() >> pulls()
    pushes_its_result()
    twice()
