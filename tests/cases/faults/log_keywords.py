"""Airflow 3's `self.log` takes structlog's keywords and bind()."""

from airflow.sdk import DAG, BaseOperator


class Keywords(BaseOperator):
    def execute(self, context):
        self.log.info("loaded", rows=3, table="orders")


class Bound(BaseOperator):
    def execute(self, context):
        self.log.bind(table="orders").info("loaded")


with DAG("log_keywords"):
    Keywords(task_id="keywords")
    Bound(task_id="bound")
