from datetime import datetime, timedelta

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.providers.http.sensors.http import HttpSensor

shared = {
    "owner": "harbour",
    "email": "harbour@example.com",
    "email_on_failure": False,
    "email_on_retry": False,
    "retries": 1,
    "retry_delay": timedelta(minutes=5),
}

for dag_id, seconds in (("tide_tables", 120), ("tide_tables_in_haste", 2)):
    with DAG(
        dag_id,
        start_date=datetime(2023, 11, 14),
        schedule_interval="@daily",
        default_args=shared,
        catchup=False,
    ):
        published = HttpSensor(
            task_id="published",
            http_conn_id="tide_api",
            endpoint="tides/{{ ds }}",
            response_check=lambda response: "heights" in response.text,
            poke_interval=0.2,
            timeout=seconds,
        )
        published >> BashOperator(task_id="print", bash_command="echo tides for {{ ds }}")
