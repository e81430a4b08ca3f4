"""DAGs for the REST API, which load in Airflow 2, in Airflow 3 and here."""

from datetime import datetime, timedelta, timezone

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import BaseOperator
from airflow.models.param import Param
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator

START = datetime(2024, 1, 1, tzinfo=timezone.utc)


class Report(BaseOperator):
    template_fields = ("title", "options")
    ui_color = "#123456"

    def __init__(self, title, options, **kwargs):
        super().__init__(**kwargs)
        self.title, self.options = title, options

    def execute(self, context):
        context["ti"].xcom_push("a/b c+d", [1, "two", None, True])
        context["ti"].xcom_push("when", START)
        context["ti"].xcom_push("pair", (1, 2))
        return self.title


with DAG(
    "runs_etl",
    dag_display_name="The ETL",
    description="Moves rows",
    doc_md="Some *docs*",
    schedule=None,
    start_date=START,
    catchup=False,
    tags=["runs_all", "runs_sales"],
    params={"limit": Param(3, type="integer", description="How many"), "mode": "quick"},
    default_args={"owner": "ada", "retry_delay": timedelta(seconds=0)},
    dagrun_timeout=timedelta(hours=25, seconds=1),
    owner_links={"ada": "https://example.com/ada"},
    is_paused_upon_creation=False,
):

    @task(execution_timeout=timedelta(minutes=5), doc_md="Reads", task_display_name="Extract it")
    def extract():
        print("first line\nsecond line")
        return {"rows": [1, 2], "ok": True}

    @task
    def double(number):
        return 2 * number

    @task(retries=1, owner="bob", priority_weight=5)
    def check(dag_run=None):
        if dag_run.conf.get("mode") == "fail":
            raise ValueError("asked to fail")

    @task_group
    def publish():
        report = Report(
            task_id="report", title="of {{ params.mode }}", options={"n": [1, "{{ 2 }}"]}
        )
        report >> EmptyOperator(task_id="done")

    extract() >> [double.expand(number=[1, 2, 3]), checked := check()]
    checked >> publish()

with DAG(
    "runs_daily",
    schedule="@daily",
    start_date=START,
    end_date=START + timedelta(days=2),
    catchup=True,
    tags=["runs_all"],
    max_active_runs=3,
):
    EmptyOperator(task_id="a") >> EmptyOperator(task_id="b") >> EmptyOperator(task_id="c")

with DAG("runs_paused", schedule=timedelta(hours=6), start_date=datetime(2100, 1, 1), catchup=True):
    EmptyOperator(task_id="first") >> BashOperator(
        task_id="second", bash_command="echo {{ run_id }}"
    )

with DAG("runs_slow", schedule=None, start_date=START, is_paused_upon_creation=False):
    BashOperator(task_id="wait", bash_command="echo begun; sleep 120") >> EmptyOperator(
        task_id="after"
    )
