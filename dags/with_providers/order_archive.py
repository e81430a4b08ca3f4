"""Copies a day's orders from one database to another, with operators from provider packages.

    orchestrator run dags/with_providers --connections dags/with_providers/connections.json

The connections name two SQLite files in the current folder.
"""

from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.sdk import DAG

COLUMNS = "(day TEXT, product TEXT, quantity INTEGER)"
OF_THE_DAY = "FROM orders WHERE day = '{{ ds }}'"

with DAG("order_archive", schedule=None):
    take_orders = SQLExecuteQueryOperator(  # an action
        task_id="take_orders",
        conn_id="shop",
        sql=[
            f"CREATE TABLE IF NOT EXISTS orders {COLUMNS}",
            f"DELETE {OF_THE_DAY}",
            "INSERT INTO orders VALUES ('{{ ds }}', 'kettle', 2), ('{{ ds }}', 'mug', 5)",
        ],
    )
    orders_arrived = SqlSensor(  # a sensor
        task_id="orders_arrived",
        conn_id="shop",
        sql=f"SELECT count(*) {OF_THE_DAY}",
        mode="reschedule",
        poke_interval=5,
        timeout=600,
    )
    archive = GenericTransfer(  # a transfer
        task_id="archive",
        source_conn_id="shop",
        sql=f"SELECT * {OF_THE_DAY}",
        destination_conn_id="warehouse",
        destination_table="orders",
        preoperator=[f"CREATE TABLE IF NOT EXISTS orders {COLUMNS}", f"DELETE {OF_THE_DAY}"],
    )
    items_sold = SQLExecuteQueryOperator(
        task_id="items_sold", conn_id="warehouse", sql=f"SELECT sum(quantity) {OF_THE_DAY}"
    )

    take_orders >> orders_arrived >> archive >> items_sold
