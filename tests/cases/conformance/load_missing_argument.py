"""A decorated task is called without its argument."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task


with DAG("load_missing_argument", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def a(x):
        return x

    a()
