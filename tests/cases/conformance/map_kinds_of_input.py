"""Mapping over a dict, None, a number and a tuple, over classic operators, and with templates."""

from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task


with DAG("map_kinds_of_input", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def echo(value):
        return {"got": list(value) if isinstance(value, tuple) else value}

    @task
    def give(value):
        return value

    for name, value in {"dict": {"a": 1}, "none": None, "number": 3, "nested": [[1], None]}.items():
        echo.override(task_id=f"over_{name}").expand(value=give.override(task_id=name)(value))
    echo.override(task_id="literal_dict").expand(value={"k": "v"})
    echo.override(task_id="literal_template").expand(value=["{{ ds }}"])
    BashOperator.partial(task_id="bash", env={"D": "{{ ds }}"}).expand(
        bash_command=["echo $D {{ ti.map_index }}", "echo b"]
    )
    PythonOperator.partial(task_id="python", python_callable=lambda a, b=0: a + b).expand(
        op_args=[[1], [1, 2]]
    )
    BashOperator.partial(task_id="by_kwargs").expand_kwargs(
        [{"bash_command": "echo $X", "env": {"X": "1"}}]
    )
