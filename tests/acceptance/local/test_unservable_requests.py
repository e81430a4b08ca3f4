from support.command import write

DAG = """
    from airflow.sdk import DAG, task

    with DAG("asks"):
        @task
        def pull(arguments, ti=None):
            try:
                ti.xcom_pull(**arguments)
            except Exception as error:
                return str(error)

        pull.override(task_id="huge")({"task_ids": "a", "map_indexes": 2**63})
        pull.override(task_id="mistyped")({"task_ids": "a", "run_id": 1.5})
"""


def test_a_request_that_cannot_be_served_is_an_error_in_the_task(orchestrator, tmp_path):
    tasks = orchestrator.run(write(tmp_path / "asks.py", DAG))["tasks"]
    assert "cannot serve the request PullXComs" in tasks["huge"]["return_value"]
    assert "wrong argument" in tasks["mistyped"]["return_value"]
