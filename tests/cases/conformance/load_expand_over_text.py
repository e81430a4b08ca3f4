"""Text cannot be mapped over."""

from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG


with DAG("load_expand_over_text", start_date=datetime(2024, 1, 1), schedule=None):
    BashOperator.partial(task_id="a").expand(bash_command="echo")
