from datetime import datetime, timedelta
from fractions import Fraction

from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from journal import note

with DAG("stored", schedule=None, start_date=datetime(2024, 1, 1)):

    @task
    def numbers():
        return [Fraction(1, 2), Fraction(3, 4)]

    @task(multiple_outputs=True)
    def named():
        return {"left": [1], "right": "text"}

    @task
    def double(number):
        return number * 2

    @task
    def show(value, ti=None):
        value = list(value) if ti.task_id == "total" else value
        note(f"{ti.task_id}[{ti.map_index}]", repr(value))

    @task.branch
    def choose(ti=None):
        return ["templated"] if ti.xcom_pull("named", key="left") == [1] else ["other"]

    @task(retries=1, retry_delay=timedelta(0))
    def retried(ti=None):
        note("retried", repr(ti.xcom_pull("retried", key="draft")))
        if ti.try_number == 1:
            ti.xcom_push("draft", {"half": "done"})
            raise ConnectionError

    source, parts = numbers(), named()
    doubled = double.expand(number=source)
    show.override(task_id="total")(doubled)
    show.override(task_id="zipped").expand(value=source.zip(doubled))
    show.override(task_id="part")(parts["left"])
    command = "test {{ ti.xcom_pull('numbers')[0] }} = 1/2"
    branches = [
        BashOperator(task_id=name, bash_command=command, do_xcom_push=False)
        for name in ("templated", "other")
    ]
    [source, parts] >> choose() >> branches
    retried()
