import socket
from datetime import timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseHook, BaseOperator, task


class Wait(BaseOperator):
    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=1)), method_name="wake")

    def wake(self, context, event):
        return "woken"


with DAG("isolated", default_args={"queue": "isolated"}):
    SQLExecuteQueryOperator(task_id="query", conn_id="lite", sql="SELECT 6 * 7")
    Wait(task_id="wait")

    @task
    def reaches_postgres():
        database = BaseHook.get_connection("pg")
        with socket.socket() as probe:
            return probe.connect_ex((database.host, database.port)) == 0

    reaches_postgres()
