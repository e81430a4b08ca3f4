"""A backend of the user's own comes before the environment, and is passed over if it raises."""

from datetime import datetime

from airflow import DAG
from airflow.configuration import conf
from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.models import Variable

AT_LOAD = Variable.get("both")

with DAG("own_backend", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def variables():
        keys = ("both", "only_environment", "empty", "broken", "broken_and_missing", "missing")
        found = {key: Variable.get(key, "default") for key in keys}
        return found | {"json": Variable.get("sizes", deserialize_json=True), "at_load": AT_LOAD}

    @task
    def connections():
        found = {name: BaseHook.get_connection(name) for name in ("shop", "api", "empty", "broken")}
        assert found["shop"].password == "s3cr3t/pw"
        return {name: [c.conn_type, c.host, c.port, c.extra_dejson] for name, c in found.items()}

    @task
    def rendered(text):
        return text

    @task
    def option():
        return conf.get("sentry", "sentry_dsn") == "from-the-backend"

    @task
    def missing():
        BaseHook.get_connection("broken_and_missing")

    variables(), connections(), option(), missing()
    rendered("{{ var.value.both }} {{ var.json.sizes.rows }} {{ conn.shop.login }}")
