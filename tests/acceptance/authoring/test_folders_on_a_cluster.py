"""What a task sees of its folder and of other runs, when a worker runs it."""

from support.command import wait_for

FILES = {
    "plugins/greetings.py": "WORD = 'hello'",
    "include/name.txt": "world",
    "dags/workers.py": "WHOSE = 'mine'",
    "dags/history.py": """
        import os, pathlib
        from airflow import DAG
        from airflow.decorators import task
        from airflow.models import DagRun
        from dags.workers import WHOSE
        from greetings import WORD
        import workers

        def report(context):
            failed = context["dag_run"].get_task_instances(state="failed")
            lines = [f"{ti.task_id} {ti.log_url}" for ti in failed]
            pathlib.Path(context["dag_run"].conf["report"]).write_text("".join(lines))

        with DAG("authoring_history", schedule=None, on_failure_callback=report):
            @task
            def folder():
                name = pathlib.Path(os.environ["AIRFLOW_HOME"], "include/name.txt").read_text()
                return [WORD, name, WHOSE, workers.WHOSE]

            @task
            def count(ti, dag_run, prev_execution_date_success):
                earlier = ti.xcom_pull("count", include_prior_dates=True, default=[0])
                if "report" in dag_run.conf:
                    raise RuntimeError("planned")
                ended = DagRun.find(dag_id=ti.dag_id, state="success")
                return [earlier[0] + 1, len(ended), str(prev_execution_date_success)[:10]]

            folder() >> count()
    """,
}


def test_a_task_sees_its_companions_and_earlier_runs(cluster, new_folder, tmp_path):
    cluster.submit(new_folder(FILES).path / "dags")

    def tasks_on(day, **conf):
        run = cluster.trigger("authoring_history", conf, logical_date=f"{day}T00:00:00+00:00")
        return run.wait()["tasks"]

    first, second = tasks_on("2024-03-04"), tasks_on("2024-03-05")
    assert first["folder"]["return_value"] == ["hello", "world", "mine", "mine"]
    assert first["count"]["return_value"] == [1, 0, "None"]
    assert second["count"]["return_value"] == [2, 1, "2024-03-04"]

    report = tmp_path / "report"
    tasks_on("2024-03-06", report=str(report))
    assert wait_for(lambda: report.exists() and report.read_text()).startswith("count http")
