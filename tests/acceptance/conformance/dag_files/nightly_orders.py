from datetime import datetime

from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
from airflow.utils.task_group import TaskGroup


def store(dag_run):
    if dag_run.conf.get("disk") == "full":
        raise OSError("the disk is full")


with DAG("nightly_orders", start_date=datetime(2024, 1, 1), schedule="@daily", catchup=False):
    with TaskGroup("read") as read:
        PythonOperator(task_id="orders", python_callable=lambda: 3)
        PythonOperator(task_id="refunds", python_callable=lambda: 1)
    with TaskGroup("write") as write:
        net = PythonOperator(
            task_id="net",
            python_callable=lambda ti: ti.xcom_pull("read.orders") - ti.xcom_pull("read.refunds"),
        )
        PythonOperator(task_id="store", python_callable=store) << net
    tell = PythonOperator(task_id="tell", python_callable=lambda: None, trigger_rule="all_done")
    EmptyOperator(task_id="open") >> read >> write >> tell >> EmptyOperator(task_id="close")
