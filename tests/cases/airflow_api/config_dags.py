"""DAGs for the calls on assets, pools, backfills and approvals, in Airflow 2 and 3."""

from datetime import datetime

import airflow

if airflow.__version__.startswith("3."):
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.hitl import HITLOperator
    from airflow.sdk import DAG, Asset, AssetAlias, Metadata, Param, task
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.datasets.metadata import Metadata
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator

    HITLOperator = None

JANUARY = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, 31), "catchup": False}
ON = {"start_date": datetime(2024, 1, 1), "catchup": False, "is_paused_upon_creation": False}

orders = Asset("s3://config/orders", extra={"team": "shop", "token": "t0ken"})
rates, daily = Asset("s3://config/rates"), AssetAlias("config_daily")

with DAG("config_producer", schedule=None, **ON):

    @task(outlets=[orders, daily])
    def make():
        yield Metadata(orders, {"rows": 3, "api_key": "k3y"})
        yield Metadata(Asset("s3://config/made_up"), extra={}, alias=daily)

    make()

with DAG("config_consumer", schedule=[orders], **ON):
    BashOperator(task_id="use", bash_command="true", inlets=[orders])

with DAG("config_both", schedule=[orders, rates], **ON):
    BashOperator(task_id="use", bash_command="true")

with DAG("config_daily", schedule="@daily", params={"fail": ""}, **JANUARY):
    BashOperator(
        task_id="t", bash_command='test "{{ ds }}" != "{{ params.fail }}"', pool="config_p"
    )

with DAG("config_past", schedule="@daily", **JANUARY):
    BashOperator(task_id="t", bash_command="true", depends_on_past=True)

if HITLOperator:
    with DAG("config_asks", schedule=None, **ON):
        HITLOperator(
            task_id="ask",
            subject="Ship it?",
            body="All of it",
            options=["yes", "no"],
            params={"n": Param(1, type="integer", description="How many")},
            outlets=[Asset("s3://config/decision")],
        )
