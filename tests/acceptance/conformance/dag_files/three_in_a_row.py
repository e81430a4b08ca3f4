from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.bash import BashOperator
from airflow.utils.dates import days_ago

line = DAG("three_in_a_row", default_args={"start_date": days_ago(2)}, schedule_interval="@daily")

chain(
    *(BashOperator(task_id=n, bash_command=f"echo {n}", dag=line) for n in ("cut", "sew", "pack"))
)
