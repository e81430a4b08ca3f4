"""What the tasks of a run with no logical date get. `support/undated_runs.py` starts the runs."""

import os
import re
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.datetime import BranchDateTimeOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.latest_only import LatestOnlyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.operators.weekday import BranchDayOfWeekOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.providers.standard.sensors.weekday import DayOfWeekSensor
from airflow.sdk import DAG, Asset, task

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
EVERY_DAY = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
UPDATED = Asset("dateless_updated")


def shape(text):
    """Without what differs from one time to the next."""
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00", "TIME", text)
    return re.sub(r"TIME_[A-Za-z0-9]{8}$", "TIME_RANDOM", text)


@task
def own_run(dag_run=None, run_id=None, **context):
    dates = ("logical_date", "data_interval_start", "data_interval_end")
    return {
        "run_id": shape(run_id),
        "dates": [name for name in dates if getattr(dag_run, name)],
        "has_ds": "ds" in context,
        "conf": dag_run.conf,
    }


with DAG("dateless_context", start_date=LONG_AGO):

    @task(outlets=[UPDATED])
    def context(**context):
        return {
            "keys": sorted(context),
            "key_str": context["task_instance_key_str"],
            "variables": sorted(name for name in os.environ if re.match("AIRFLOW_CTX.*DATE", name)),
        }

    @task
    def needs_ds(ds):
        return ds

    @task
    def may_take_ds(ds=None, logical_date=None):
        return [ds, logical_date]

    context(), own_run(), needs_ds(), may_take_ds()
    templates = {
        "template_ds": "{{ ds }}",
        "template_interval": "{{ data_interval_start }}",
        "template_others": "{{ dag_run.logical_date }} {{ ds | default('-') }} "
        "{{ prev_start_date_success }} {{ dag_run.run_after | ds | length }}",
    }
    for name, text in templates.items():
        PythonOperator(task_id=name, python_callable=lambda text: text, op_args=[text])

    EmptyOperator(task_id="not_begun", start_date=datetime(2100, 1, 1, tzinfo=UTC))
    EmptyOperator(task_id="over", end_date=LONG_AGO + timedelta(days=1))
    LatestOnlyOperator(task_id="latest") >> EmptyOperator(task_id="if_latest")
    for kind, choice in (
        (BranchDateTimeOperator, {"target_lower": LONG_AGO, "target_upper": None}),
        (BranchDayOfWeekOperator, {"week_day": EVERY_DAY}),
    ):
        yes, no = (EmptyOperator(task_id=f"{kind.__name__}_{way}") for way in ("yes", "no"))
        kind(
            task_id=kind.__name__,
            follow_task_ids_if_true=yes.task_id,
            follow_task_ids_if_false=no.task_id,
            use_task_logical_date=True,
            **choice,
        ) >> [yes, no]
    TimeDeltaSensor(task_id="delta", delta=timedelta())
    DayOfWeekSensor(task_id="weekday", week_day=EVERY_DAY, use_task_logical_date=True)

    def first_of_history(date, dag_run=None):
        assert date == dag_run.run_after
        return datetime(2024, 1, 1, tzinfo=UTC)

    ExternalTaskSensor(
        task_id="external", external_dag_id="dateless_history", execution_date_fn=first_of_history
    )

    for name, dates in {
        "left_out": {},
        "none": {"logical_date": None},
        "run_after": {"run_after": LONG_AGO},
    }.items():
        TriggerDagRunOperator(
            task_id=f"trigger_{name}",
            trigger_dag_id="dateless_child",
            conf={"date": name},
            note=name,
            **dates,
        )

with DAG("dateless_child"):
    own_run()

with DAG("dateless_consumer", schedule=[UPDATED]):
    own_run()

with DAG("dateless_history", start_date=LONG_AGO):

    @task(depends_on_past=True, wait_for_downstream=True)
    def past(ti=None, run_id=None, prev_start_date_success=None):
        seen = {
            "previous_run": getattr(ti.get_previous_dagrun(), "run_id", None),
            "has_previous_success": str(prev_start_date_success) != "None",
            "first": ti.xcom_pull("past", key="first", include_prior_dates=True),
            "second": ti.xcom_pull("past", key="second", include_prior_dates=True),
        }
        ti.xcom_push(run_id, f"from {run_id}")
        return seen

    @task
    def outcome(dag_run=None):
        assert not dag_run.conf.get("fail")

    past() >> outcome()
