import os
from datetime import datetime
from pathlib import Path

from airflow import DAG
from airflow.providers.common.compat.assets import Asset
from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from airflow.providers.common.compat.lineage.entities import Table
from airflow.providers.common.compat.lineage.hook import get_hook_lineage_collector
from airflow.providers.common.compat.sdk import ObjectStoragePath
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.openlineage.sqlparser import DatabaseInfo
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.utils.task_group import TaskGroup

OUT = Path(os.environ["JOURNAL"]).parent


class ShopHook(SqliteHook):
    def get_openlineage_database_info(self, connection):
        return DatabaseInfo(scheme="sqlite", authority="shop", database="main")

    def get_openlineage_database_dialect(self, connection):
        return "sqlite"

    def get_openlineage_default_schema(self):
        return "sales"


class ShopQuery(SQLExecuteQueryOperator):
    def get_db_hook(self):
        return ShopHook("shop")

    def get_openlineage_facets_on_start(self):
        from airflow.providers.openlineage.sqlparser import SQLParser

        hook = self.get_db_hook()
        return SQLParser("sqlite", "sales").generate_openlineage_metadata_from_sql(
            self.sql, hook, hook.get_openlineage_database_info(None), use_connection=False
        )


def fail():
    raise ValueError(f"{BaseHook.get_connection('bank').password} was refused")


with DAG("traced", schedule=None, start_date=datetime(2024, 1, 1), tags=["sales"], doc_md="Sums."):
    with TaskGroup("sql") as sql:
        create = ShopQuery(task_id="create", sql="CREATE TABLE orders AS SELECT 1 AS amount")
        total = "CREATE TABLE totals AS SELECT sum(amount) AS total, '{{ ds }}' AS day FROM orders"
        create >> ShopQuery(task_id="total", sql=total)

    @task(owner="finance")
    def export():
        get_hook_lineage_collector().add_input_asset(context=None, uri="file:///srv/rates.csv")
        with ObjectStoragePath(f"file://{OUT}/totals.csv").open("w") as file:
            file.write("1")

    declared = BashOperator(
        task_id="declared",
        bash_command="echo {{ macros.OpenLineageProviderPlugin.lineage_job_name(ti) }}",
        inlets=[Table(cluster="sqlite://shop", database="main", name="totals")],
        outlets=[Asset("file:///srv/report.pdf")],
    )
    sql >> export() >> declared >> PythonOperator(task_id="fails", python_callable=fail)
