import sys

from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.sdk import DAG, BaseHook, task

PRELOADED = {"airflow.providers.postgres.hooks.postgres", "psycopg"} <= sys.modules.keys()

with DAG("databases", default_args={"conn_id": "pg"}, params={"product": "mug"}):
    fill = SQLExecuteQueryOperator(task_id="fill", sql="fill.sql")
    arrived = SqlSensor(
        task_id="arrived",
        sql="SELECT count(*) FROM pg_tables WHERE tablename = 'sales'",
        mode="reschedule",
        poke_interval=0.2,
    )
    copy = GenericTransfer(
        task_id="copy",
        source_conn_id="pg",
        sql="SELECT product, quantity FROM sales",
        destination_conn_id="lite",
        destination_table="sales",
        preoperator="CREATE TABLE sales (product TEXT, quantity INTEGER)",
    )
    copied = SQLExecuteQueryOperator(task_id="copied", conn_id="lite", sql="SELECT * FROM sales")
    rows = SQLExecuteQueryOperator(task_id="rows", sql="SELECT day, price FROM sales LIMIT 1")

    @task
    def kinds(rows):
        return [type(value).__name__ for value in rows[0]]

    @task.sql
    def decorated(product):
        return f"SELECT quantity FROM sales WHERE product = '{product}'"

    @task
    def driver():
        connection = BaseHook.get_hook("pg").get_conn()
        return [type(connection).__module__.partition(".")[0], PRELOADED]

    arrived >> [copy, rows, decorated("mug")]
    copy >> copied
    arrived >> SQLCheckOperator(task_id="check", sql="SELECT count(*) = 2 FROM sales")
    kinds(rows.output)
    driver()
