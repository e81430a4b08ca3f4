"""All that a worker asks of the cluster can be asked again, at once or long after."""

from itertools import cycle

import pytest
from support.command import wait_for, write
from support.flaky_proxy import COPY, LOSE_ANSWER, FlakyProxy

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
    ti.xcom_push("count", 1), ti.xcom_push("count", 2)
    Variable.set("count", 1), Variable.set("count", 2)
    begin(), wait_while_held()
    assert [ti.xcom_pull("first", key="count"), Variable.get("count")] == [2, "2"]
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


@pytest.fixture
def proxied(new_cluster):
    """Each first answer to a request is lost, and a copy of its repeat is kept for later."""
    cluster, fates = new_cluster(), {}

    def fate(body):
        if b'"Beat"' in body:  # which is never repeated
            return COPY
        return next(fates.setdefault(body, cycle([LOSE_ANSWER, COPY])))

    with FlakyProxy(cluster.port, fate) as proxy:
        yield cluster.with_workers("w1", ORCHESTRATOR_URL=proxy.url), proxy


def test_a_worker_does_all_its_work_with_requests_that_are_doubled_and_late(proxied, probe):
    cluster, proxy = proxied
    cluster.cli("connections", "add", "shop", "--conn-uri", "http://me:hunter22@shop")
    write(probe.bundle / "knocking.py", TRIGGER)
    write(probe.folder / "inbox" / "early", "")
    probe.submit(cluster, BODY)
    write(probe.folder / "inbox" / "late", "")

    probe.hold("first")
    run = cluster.trigger(probe.dag_id)
    probe.wait_for("start")
    proxy.send_copies()
    probe.release()
    shown = run.wait()
    proxy.send_copies()
    assert run.show() == shown
    results = {name: task.get("return_value") for name, task in shown["tasks"].items()}
    assert shown["state"] == "success", shown["tasks"]
    assert (results["report"], results["wait"], results["late"]) == ([[2, 4], 1, True], "knock", 10)
    assert len(cluster.runs(f"{probe.dag_id}_child")) == 1
    assert "***" in run.log("first") and "very-secret" not in run.log("first")
    wait_for(lambda: len(probe.journal("callback")) == 2, "the task's and the DAG's callback")
    assert {"ReportOutcome", "PlanRefresh", "FinishTrigger"} <= proxy.kinds_seen
    probe.submit(cluster, BODY + "# No job is left with a copy of a claim.")
