"""LocalFilesystemBackend reads YAML and .env files, and values keep their types."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.models import Variable

with DAG("local_files", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def variables():
        keys = ("both", "only_environment", "number", "nested", "listed", "missing")
        return {key: Variable.get(key, "default") for key in keys}

    @task
    def connections():
        found = {name: BaseHook.get_connection(name) for name in ("shop", "api")}
        return {name: [c.conn_type, c.host, c.port, c.extra_dejson] for name, c in found.items()}

    variables(), connections()
