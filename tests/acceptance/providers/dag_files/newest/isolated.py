import socket
from datetime import timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.sdk import DAG, BaseHook, task

with DAG("isolated", default_args={"queue": "isolated"}):
    SQLExecuteQueryOperator(task_id="query", conn_id="lite", sql="SELECT 6 * 7")
    TimeDeltaSensor(task_id="wait", delta=timedelta(seconds=5), deferrable=True)

    @task
    def reaches_postgres():
        database = BaseHook.get_connection("pg")
        with socket.socket() as probe:
            return probe.connect_ex((database.host, database.port)) == 0

    reaches_postgres()
