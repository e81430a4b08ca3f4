"""DAGs whose schedules and tasks the REST API has to describe in other ways."""

from datetime import timedelta

import pendulum
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import BaseOperator
from airflow.operators.empty import EmptyOperator
from airflow.timetables.trigger import CronTriggerTimetable
from dateutil.relativedelta import relativedelta

try:
    from airflow.sdk import Asset, BaseOperatorLink
except ImportError:
    from airflow.datasets import Dataset as Asset
    from airflow.models.baseoperatorlink import BaseOperatorLink

LATER = pendulum.datetime(2100, 1, 1, tz="Europe/Paris")
first, second, third = (Asset(f"s3://runs/{name}") for name in "abc")
SCHEDULES = {
    "once": "@once",
    "months": relativedelta(months=14, days=2),
    "days": timedelta(days=2, hours=1),
    "cron": "5 4 * * 1",
    "ticks": CronTriggerTimetable("0 1 * * *", timezone="UTC"),
    "asset": [first],
    "assets": (first & second) | third,
}
for name, schedule in SCHEDULES.items():
    with DAG(f"runs_shape_{name}", schedule=schedule, start_date=LATER, catchup=False):
        EmptyOperator(task_id="only", max_active_tis_per_dag=2)


class Console(BaseOperatorLink):
    name = "Console"

    def get_link(self, operator, *, ti_key):
        return f"https://example.com/{ti_key.task_id}"


class Linked(BaseOperator):
    operator_extra_links = (Console(),)
    template_fields = ("count", "empty", "text")

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.count, self.empty, self.text = 5, [], '{"a": 1}'

    def execute(self, context):
        context["ti"].xcom_push("nothing", None)
        context["ti"].xcom_push("span", timedelta(seconds=90))


with DAG("runs_shape_tasks", schedule=None, is_paused_upon_creation=False):

    @task(map_index_template="item {{ ti.map_index }}")
    def inner(number):
        return number

    @task_group
    def each(number):
        inner(number)

    @task(retries=2, retry_delay=timedelta(hours=1), retry_exponential_backoff=True)
    def flaky():
        raise ValueError("not yet")

    each.expand(number=[1, 2])
    flaky() >> inner.override(task_id="later").expand(number=[1, 2])
    Linked(task_id="linked", weight_rule="absolute")
