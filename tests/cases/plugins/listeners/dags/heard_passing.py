from datetime import datetime

from airflow import DAG
from airflow.models import BaseOperator
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator

try:
    from airflow.sdk import Asset
except ImportError:
    from airflow.datasets import Dataset as Asset

ORDERS = Asset("warehouse://shop/orders")


class Load(BaseOperator):
    def execute(self, context):
        self.left_by_execute = "job 17"
        context["outlet_events"][ORDERS].extra = {"rows": 3}


with DAG("heard_passing", schedule=None, start_date=datetime(2024, 1, 1)):
    echo = BashOperator.partial(task_id="echo").expand(bash_command=["echo {{ ds }}", "true"])
    EmptyOperator(task_id="empty") >> echo >> Load(task_id="load", outlets=[ORDERS])
