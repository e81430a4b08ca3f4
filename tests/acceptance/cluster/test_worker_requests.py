"""All that a worker asks of the cluster can pass as JSON, and can be asked twice."""

from pathlib import Path

from support import relay
from support.command import wait_for, write

OVER_JSON = Path(relay.__file__).with_name("over_json")
TRIGGER = """
from airflow.triggers.base import BaseTrigger, TriggerEvent

class Knock(BaseTrigger):
    def serialize(self):
        return "knocking.Knock", {}

    async def run(self):
        yield TriggerEvent("knock")
"""
BODY = """
from airflow.sdk import BaseHook, BaseOperator
from airflow.models import DagRun
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from knocking import Knock

class Waiter(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Knock(), method_name="go_on")

    def go_on(self, context, event):
        return event

@task(**AGAIN, on_success_callback=callback("callback"), outlets=[Asset("stock")])
def first(ti):
    assert ti.try_number == 2
    Variable.set("api_token", "very-secret")
    ti.xcom_push("login", BaseHook.get_connection("shop").password)
    print(Variable.get("api_token"))
    return [1, 2]

@task
def double(n):
    return 2 * n

@task
def report(doubles, dag_run):
    tasks = dag_run.get_task_instances()
    return [list(doubles), len(DagRun.find(dag_id=ID)), all(ti.log_url for ti in tasks)]

child = DAG(f"{ID}_child")
with DAG(ID, on_success_callback=callback("callback")):
    report(double.expand(n=first()))
    Waiter(task_id="wait")
    TriggerDagRunOperator(task_id="start", trigger_dag_id=f"{ID}_child")
    for name in os.listdir(FOLDER + "/inbox"):
        double.override(task_id=name)(5)
"""


def test_a_worker_does_all_its_work_with_requests_that_are_json_and_doubled(new_cluster, probe):
    seen = probe.folder / "requests"
    cluster = new_cluster(PYTHONPATH=OVER_JSON, REQUESTS_SEEN=seen).with_workers("w1")
    cluster.cli("connections", "add", "shop", "--conn-uri", "http://me:hunter22@shop")
    write(probe.bundle / "knocking.py", TRIGGER)
    write(probe.folder / "inbox" / "early", "")
    probe.submit(cluster, BODY)
    write(probe.folder / "inbox" / "late", "")

    run = cluster.trigger(probe.dag_id)
    shown = run.wait()
    results = {name: task.get("return_value") for name, task in shown["tasks"].items()}
    assert shown["state"] == "success", shown["tasks"]
    assert (results["report"], results["wait"], results["late"]) == ([[2, 4], 1, True], "knock", 10)
    assert len(cluster.runs(f"{probe.dag_id}_child")) == 1
    assert "***" in run.log("first") and "very-secret" not in run.log("first")
    wait_for(lambda: len(probe.journal("callback")) == 2, "the task's and the DAG's callback")
    assert {"ReportOutcome", "PlanRefresh", "FinishTrigger"} <= set(seen.read_text().split())
