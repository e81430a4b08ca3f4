"""Params of the DAG, of default_args, of a task and of the conf."""

# run conf: {"size": 7, "extra": {"a": [1]}, "own": "conf"}
from datetime import datetime

from airflow import DAG
from airflow.models.param import Param
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "params_layers",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    params={
        "size": Param(1, type="integer"),
        "name": "dag",
        "maybe": Param(None, type=["null", "string"]),
        "day": Param("2024-01-02", format="date", type="string"),
        "text": "{{ ds }}",
    },
) as dag:

    def show(params):
        return dict(params)

    step("plain", show)
    step("own", show, params={"name": "task", "own": "task"})
    BashOperator(
        task_id="template",
        bash_command="echo '{{ params.size + 1 }} {{ params.extra.a }} {{ params.maybe }} {{ params.text }} {{ params.get('no', 'x') }}'",
    )
    BashOperator(task_id="unknown", bash_command="echo {{ params.no }}")
    step("as_argument", lambda value: value, op_args=[dag.param("size", 2)])
