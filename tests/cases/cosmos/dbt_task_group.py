"""DbtTaskGroup seeds, runs and tests a project, with a templated variable, among Airflow tasks."""

import os

import duckdb
from airflow import DAG
from airflow.decorators import task
from cosmos import DbtTaskGroup
from dbt_shop import CONFIG, SCHEDULE

with DAG("dbt_task_group", **SCHEDULE):

    @task
    def report():
        with duckdb.connect(os.environ["WAREHOUSE"]) as warehouse:
            return [list(row) for row in warehouse.sql("from sales order by product").fetchall()]

    arguments = {"vars": {"day": "{{ ds }}"}}
    DbtTaskGroup(group_id="dbt", operator_args=arguments, **CONFIG) >> report()
