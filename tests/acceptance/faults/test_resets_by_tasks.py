"""A TriggerDagRunOperator resets a run once, or fails."""

from support.relay import Relay

BODY = """
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    with DAG(ID + "_child", is_paused_upon_creation=False):
        step("inner")
    with DAG(ID):
        TriggerDagRunOperator(
            task_id="go", trigger_dag_id=ID + "_child", trigger_run_id="fixed", reset_dag_run=True,
            queue="{}",
        )
"""
COMMANDS = "SELECT count(*) FROM commands JOIN runs ON runs.id = run_pk WHERE dag_id = %s"


def test_a_lost_reply_neither_resets_twice_nor_resets_the_run_that_it_made(fault_cluster, probe):
    child = fault_cluster.run(f"{probe.dag_id}_child", "fixed")
    with Relay(fault_cluster.port) as relay:
        url = relay.in_place_of(f"{fault_cluster.url}/")
        fault_cluster.with_workers("far", queues="far", ORCHESTRATOR_URL=url)
        probe.submit(fault_cluster, BODY.format("far"))
        for resets in (0, 1):
            relay.lose_the_reply_to(b"StartRun")
            assert fault_cluster.trigger(probe.dag_id).wait()["state"] == "success"
            assert child.wait()["tasks"]["inner"]["tries"] == relay.replies_lost == resets + 1
            assert fault_cluster.sql(COMMANDS, child.dag_id) == [(resets,)]
        fault_cluster.retire("far")


def test_a_reset_that_is_refused_fails_the_task(fault_cluster, probe):
    probe.submit(fault_cluster, BODY.format("default"))
    child = fault_cluster.trigger(f"{probe.dag_id}_child", run_id="fixed")
    child.wait()
    unreadable = """
        UPDATE task_instances SET skips = '{' FROM runs WHERE runs.id = run_pk AND dag_id = %s
    """
    fault_cluster.sql(unreadable, child.dag_id)
    task = fault_cluster.trigger(probe.dag_id).wait()["tasks"]["go"]
    assert task["state"] == "failed" and "could not be reset" in task["reason"]
