"""`allowed_run_types` keeps people, backfills and other DAGs from starting a run."""

BODY = """
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.utils.types import DagRunType

daily = {"schedule": "@daily", "start_date": datetime(2024, 3, 1)}
with DAG(ID, allowed_run_types=DagRunType.SCHEDULED, **daily):
    step("only")
with DAG(f"{ID}_parent"):
    TriggerDagRunOperator(task_id="start", trigger_dag_id=ID)
"""


def test_only_the_named_kinds_of_run_start(cluster, probe):
    probe.submit(cluster, BODY)
    name, day = probe.dag_id, "2024-03-01"
    assert "allows no manual run" in cluster.cli("dags", "trigger", name, code=2).err
    refusal = cluster.cli("dags", "backfill", name, "--from", day, "--to", day, code=2).err
    assert "allows no backfill run, only scheduled ones" in refusal
    parent = cluster.trigger(f"{name}_parent").wait()
    assert "allows no operator_triggered run" in parent["tasks"]["start"]["reason"]
    assert cluster.runs(name) == []


def test_it_can_still_be_tried_on_a_laptop(orchestrator, probe):
    assert orchestrator.run(probe.write(BODY), "--dag", probe.dag_id)["state"] == "success"
