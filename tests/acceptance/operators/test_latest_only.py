from datetime import UTC, datetime, timedelta

from support.cluster import Run
from support.command import wait_for, write

DAG_FILE = """
    from datetime import datetime, timedelta

    from airflow import DAG
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.latest_only import LatestOnlyOperator
    from airflow.timetables.interval import DeltaDataIntervalTimetable
    from airflow.timetables.trigger import DeltaTriggerTimetable

    start = datetime.fromisoformat("{start}")
    for name, kind in [("intervals", DeltaDataIntervalTimetable), ("ticks", DeltaTriggerTimetable)]:
        options = dict(start_date=start, catchup=True, is_paused_upon_creation=False)
        with DAG(f"latest_only_{{name}}", schedule=kind(timedelta(days=1)), **options):
            LatestOnlyOperator(task_id="latest") >> EmptyOperator(task_id="publish")
"""


def test_of_the_runs_that_catch_up_only_the_last_goes_on(cluster, tmp_path):
    start = datetime.now(UTC) - timedelta(days=2.5)
    cluster.submit(write(tmp_path / "latest.py", DAG_FILE.format(start=start.isoformat())))

    def published(dag_id, count):
        wait_for(lambda: len(cluster.runs(dag_id)) == count, f"the runs of {dag_id}")
        runs = sorted(cluster.runs(dag_id), key=lambda run: run["logical_date"])
        ended = [Run(cluster, dag_id, run["run_id"]).wait() for run in runs]
        return [run["tasks"]["publish"]["state"] for run in ended]

    assert published("latest_only_intervals", 2) == ["skipped", "success"]
    assert published("latest_only_ticks", 3) == ["skipped", "skipped", "success"]
