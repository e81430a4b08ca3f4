"""What one team's DAG can do to another's, by an asset and by marking its tasks."""

from support.command import wait_for, write

PRODUCER = """
    from airflow.sdk import DAG, Asset, AssetAccessControl, task
    rule = AssetAccessControl(consumer_teams=["across_b"])
    with DAG("across_source"):
        task(lambda: None, task_id="update", outlets=[Asset("across", access_control=rule)])()
"""
CONSUMER = """
    from airflow.sdk import DAG, Asset, AssetAccessControl, task
    for dag_id, teams in {}.items():
        rule = None if teams is None else AssetAccessControl(producer_teams=teams)
        asset = Asset("across", access_control=rule)
        with DAG(dag_id, schedule=asset, is_paused_upon_creation=False):
            task(lambda: None, task_id="use")()
"""
CANCELS = """
    from airflow import DAG
    from airflow.api.common.mark_tasks import set_dag_run_state_to_failed, set_state
    from airflow.decorators import task
    from airflow.sensors.python import PythonSensor
    with DAG("{0}_waits", schedule_interval=None, max_active_runs=1):
        wait = PythonSensor(task_id="wait", python_callable=bool, mode="reschedule")
    with DAG("{0}_cancels", schedule_interval=None):
        @task
        def cancel():
            if wait.dag_id == "marks_a_waits":
                assert set_state(tasks=[wait], run_id="queued", commit=True)
            for _ in range(2):
                set_dag_run_state_to_failed(dag=DAG("marks_a_waits"), run_id="first", commit=True)
        cancel()
"""


def test_an_update_reaches_another_team_only_if_both_allow_it(cluster, tmp_path):
    consumers = {
        "across_a": {"across_own": []},
        "across_b": {"across_open": None, "across_listed": ["across_a"], "across_deaf": ["other"]},
        "across_c": {"across_unlisted": ["across_a"]},
    }
    for team, dags in consumers.items():
        cluster.submit(write(tmp_path / f"{team}.py", CONSUMER.format(dags)), "--team", team)
    cluster.submit(write(tmp_path / "source.py", PRODUCER), "--team", "across_a")
    assert cluster.trigger("across_source").wait()["state"] == "success"
    reached = cluster.sql("SELECT dag_id FROM asset_deliveries WHERE dag_id LIKE 'across%'")
    assert sorted(reached) == [("across_listed",), ("across_open",), ("across_own",)]
    wait_for(lambda: cluster.runs("across_listed"))


def test_a_task_can_fail_a_run_of_its_own_team_only(cluster, tmp_path):
    for team in ("marks_a", "marks_b"):
        cluster.submit(write(tmp_path / f"{team}.py", CANCELS.format(team)), "--team", team)
    waiting = cluster.trigger("marks_a_waits", run_id="first")
    waiting.wait_for("wait", state="up_for_reschedule")
    queued = cluster.trigger("marks_a_waits", run_id="queued")
    assert "marks_a" in cluster.trigger("marks_b_cancels").wait()["tasks"]["cancel"]["reason"]
    assert waiting.show()["ended_at"] is None
    assert cluster.trigger("marks_a_cancels").wait()["state"] == "success"
    assert (waiting.wait()["state"], queued.wait()["state"]) == ("failed", "success")
