from airflow import DAG
from airflow.decorators import task
from airflow.providers.http.operators.http import SimpleHttpOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.postgres.operators.postgres import PostgresOperator
from airflow.providers.sqlite.operators.sqlite import SqliteOperator

with DAG("older_wheels", schedule=None):
    PostgresOperator(task_id="postgres", postgres_conn_id="pg", sql="SELECT 6 * 7")
    SqliteOperator(task_id="sqlite", sqlite_conn_id="lite", sql="SELECT 6 * 8")
    SimpleHttpOperator(task_id="http", http_conn_id="web", method="GET", endpoint="hello")

    @task
    def origins():
        return [PostgresOperator.__module__, PostgresHook("pg").get_sqlalchemy_engine().driver]

    origins()
