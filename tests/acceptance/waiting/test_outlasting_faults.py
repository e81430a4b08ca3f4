"""A request, a watcher and a task's state outlast the death of every service."""

from support.command import wait_for, write

CODE = """
    import time
    from datetime import timedelta
    from airflow.providers.standard.operators.hitl import ApprovalOperator
    from airflow.providers.standard.triggers.file import FileDeleteTrigger
    from airflow.sdk import DAG, Asset, AssetWatcher, task

    watcher = AssetWatcher(name="flag", trigger=FileDeleteTrigger({flag!r}, poke_interval=0.05))
    with DAG("watches", schedule=Asset("flag", watchers=[watcher]), is_paused_upon_creation=False):
        task(print, task_id="read")()

    with DAG("waits"):
        ApprovalOperator(task_id="ask", subject="Still there?")

        @task(retries=1, retry_delay=timedelta(0))
        def submits(task_state_store=None):
            if job := task_state_store.get("job"):
                return job
            task_state_store.set("job", "of the first try")
            time.sleep(600)

        submits()
"""


def test_a_request_a_watcher_and_saved_state_outlast_every_service(new_cluster, tmp_path):
    cluster, flag = new_cluster(lease=3).with_workers("old"), tmp_path / "flag"
    cluster.submit(write(tmp_path / "dags" / "waits.py", CODE.format(flag=str(flag))))
    run = cluster.trigger("waits")
    run.wait_for("ask", state="awaiting_input")
    wait_for(lambda: cluster.sql("select 1 from task_states, watchers where claim is not null"))
    for service in ("old", "coordinator", "server"):
        cluster.kill(service)
    cluster.start_server()
    cluster.api("POST", f"{run.route}/tasks/ask/approval", {"options": ["Approve"]})
    cluster.start_coordinator()
    cluster.with_workers("new")
    tasks = run.wait()["tasks"]
    assert (tasks["ask"]["state"], tasks["ask"]["tries"]) == ("success", 1)
    assert (tasks["submits"]["return_value"], tasks["submits"]["tries"]) == ("of the first try", 2)
    flag.touch()
    wait_for(lambda: cluster.runs("watches"))
    assert cluster.api("GET", "/assets")[0]["watchers"][0]["worker"] == "new"
