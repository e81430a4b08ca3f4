"""DAGs with secrets, a narrowed one, and others that only our own tests of the REST API need."""

from datetime import datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Variable, task

with DAG("runs_secret", is_paused_upon_creation=False):

    @task
    def fetch(ti=None):
        secret = Variable.get("runs_password")
        ti.xcom_push(f"key-{secret}", 1)
        print("'ü\" \\\n" * 50_000 + "the end")
        return {"password": secret}

    conf = {"password": "{{ var.value.runs_password }}"}
    fetch() >> TriggerDagRunOperator(task_id="tell", trigger_dag_id="runs_hidden", conf=conf)

with DAG("runs_hidden", is_paused_upon_creation=False, access_control={}, tags=["runs_private"]):
    task(lambda: 1, task_id="only")()

with DAG("runs_chain", start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
    EmptyOperator(task_id="a") >> EmptyOperator(task_id="b") >> EmptyOperator(task_id="c")

with DAG("runs_unserved", is_paused_upon_creation=False):
    setup = EmptyOperator(task_id="setup")
    work = task(print, task_id="work", queue="runs_unserved", pool="runs_missing")()
    setup >> work >> EmptyOperator(task_id="teardown").as_teardown(setups=setup)

with DAG("runs_doomed"):
    EmptyOperator(task_id="only")
