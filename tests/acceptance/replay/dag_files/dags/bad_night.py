"""A failure of each kind. Callbacks and listeners note that they were called."""

import os
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator, Variable
from airflow.operators.bash import BashOperator
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent
from currencies import convert


def called(context):
    if journal := os.environ.get("JOURNAL"):
        with Path(journal).open("a") as lines:
            print("callback", file=lines)


class Arrival(BaseTrigger):
    def __init__(self, day):
        super().__init__()
        self.day = day

    def serialize(self):
        return f"{__name__}.Arrival", {"day": self.day}

    async def run(self):
        yield TriggerEvent({"day": self.day, "rows": 0})


class AwaitFile(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Arrival(context["ds"]), method_name="arrived")

    def arrived(self, context, event):
        return [event["day"], 10 / event["rows"]]


callbacks = dict.fromkeys(
    ("on_execute_callback", "on_success_callback", "on_failure_callback", "on_retry_callback"),
    called,
)
with DAG(
    "replayed_night",
    start_date=datetime(2025, 1, 1),
    schedule=None,
    params={"table": "none", "fee": 0},
    default_args=callbacks,
):

    @task
    def extract():
        return [
            {"currency": "EUR", "amount": Decimal("2.5")},
            {"currency": "CHF", "amount": Decimal("4")},
        ]

    @task(retries=1, retry_delay=0)
    def plain(orders, ti=None, params=None, data_interval_end=None, test_mode=None):
        Variable.set("replayed_night_cursor", os.environ.get("JOURNAL", "cluster"))
        ti.xcom_push("seen", ti.xcom_pull("plain", key="seen") is not None)
        total = sum(map(convert, orders)) + params["fee"]
        seen = ti.xcom_pull("plain", key="seen")
        return [total, f"{data_interval_end:%F}", ti.run_id, ti.try_number, test_mode, seen]

    @task
    def mapped(order, ti=None):
        return [ti.map_index, convert(order)]

    orders = extract()
    plain(orders)
    mapped.expand(order=orders)
    orders >> BashOperator(
        task_id="templated",
        bash_command="echo {{ ds }} {{ ti.xcom_pull('extract')[1].currency }} {{ params.fees }}",
    )
    AwaitFile(task_id="deferred")
    SQLExecuteQueryOperator(task_id="provider", conn_id="replayed_stock", sql="stock.sql")
