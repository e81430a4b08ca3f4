from datetime import timedelta

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, TaskGroup, task

with DAG("child", params={"fail": False}), TaskGroup("outer"), TaskGroup("inner"):

    @task
    def work(part, params=None):
        if params["fail"]:
            raise ValueError("told to fail")

    work.expand(part=[1, 2])


def trigger(task_id, **options):
    options = {"trigger_dag_id": "child", "logical_date": "{{ logical_date }}", **options}
    return TriggerDagRunOperator(task_id=task_id, **options)


def sensor(task_id, **options):
    return ExternalTaskSensor(task_id=task_id, external_dag_id="child", **options)


with DAG("parent", default_args={"poke_interval": 0.2, "timeout": 120}):

    @task
    def run_id(ti=None):
        return ti.xcom_pull("waits", key="trigger_run_id")

    watchers = [
        sensor("sees_run"),
        sensor("sees_mapped_task", external_task_id="outer.inner.work"),
        sensor("sees_group", external_task_group_id="outer"),
    ]
    waits = trigger("waits", wait_for_completion=True)
    waits >> [run_id(), trigger("taken"), trigger("gives_way", skip_when_already_exists=True)]
    [waits, *watchers] >> trigger(
        "resets", reset_dag_run=True, wait_for_completion=True, conf={"fail": True}
    )
    waits >> trigger("date_taken", trigger_run_id="another", skip_when_already_exists=True)
    trigger("passes_an_id_on", trigger_run_id="scheduled__{{ ts }}", logical_date="2024-03-01")
    trigger("unknown", trigger_dag_id="chlid")

    failing = {"logical_date": "2024-03-04", "conf": '{"fail": true}'}
    trigger("child_fails", wait_for_completion=True, **failing)
    sensor("sees_failure", execution_delta=timedelta(days=1), failed_states=["failed"])
    sensor(
        "skips_on_failure",
        execution_date_fn=lambda logical_date, ds: [logical_date.subtract(days=1)],
        skipped_states=["failed"],
    )
    sensor("misspelt", external_task_id="outer.inner.wrok", check_existence=True)
    sensor("no_run", execution_delta=timedelta(days=9), timeout=0)
