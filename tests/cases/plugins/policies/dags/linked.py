from datetime import datetime

from airflow import DAG
from airflow.models import BaseOperator
from airflow.operators.bash import BashOperator
from company import Job


class Submit(BaseOperator):
    operator_extra_links = (Job(),)

    def __init__(self, number, **kwargs):
        super().__init__(**kwargs)
        self.number = number

    def execute(self, context):
        context["ti"].xcom_push("job", self.number)
        if self.number == 13:
            raise RuntimeError("the job failed")


with DAG("linked", schedule=None, start_date=datetime(2024, 1, 1)):
    BashOperator(task_id="moved", bash_command="true")
    Submit(task_id="submit", number=7)
    Submit(task_id="fails", number=13)
