from airflow import DAG
from airflow.decorators import task
from airflow.hooks.postgres_hook import PostgresHook
from airflow.operators.http_operator import SimpleHttpOperator
from airflow.providers.docker.operators.docker import DockerOperator
from airflow.providers.postgres.operators.postgres import PostgresOperator
from airflow.providers.slack.notifications.slack_notifier import SlackNotifier
from airflow.providers.sqlite.operators.sqlite import SqliteOperator
from psycopg2.extras import execute_values

with DAG("removed_names", schedule_interval=None, default_args={"postgres_conn_id": "pg"}):
    PostgresOperator(
        task_id="postgres",
        sql="SHOW application_name",
        runtime_parameters={"application_name": "old style"},
    )
    SqliteOperator(task_id="sqlite", sqlite_conn_id="lite", sql="SELECT '{{ task.task_id }}'")
    SimpleHttpOperator(task_id="http", http_conn_id="web", method="GET", endpoint="hello")

    @task
    def psycopg2():
        hook = PostgresHook(postgres_conn_id="pg")
        rows = execute_values(hook.get_conn().cursor(), "VALUES %s", [(1,), (2,)], fetch=True)
        return [rows, hook.get_sqlalchemy_engine().driver]

    @task
    def others():
        container = DockerOperator(task_id="container", image="python", auto_remove=True)
        return [container.auto_remove, SlackNotifier.__name__, SimpleHttpOperator.__module__]

    psycopg2()
    others()
