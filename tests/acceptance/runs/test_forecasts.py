"""What a schedule is said to run next."""

from support.command import write

CODE = """
    from datetime import datetime
    from airflow.sdk import DAG
    from airflow.timetables.trigger import CronTriggerTimetable

    class Own(CronTriggerTimetable):
        def next_dagrun_info(self, **known):
            return super().next_dagrun_info(**known)

    days = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, 4), "catchup": True}
    plain = DAG("foretold_plain", schedule="@daily", **days)
    own = DAG("foretold_own", schedule=Own("@daily", timezone="UTC"), **days)
"""


def test_a_date_that_a_manual_run_has_taken_is_left_out(cluster, tmp_path):
    write(tmp_path / "foretold.py", CODE)
    cluster.submit(tmp_path)
    for dag_id in ("foretold_plain", "foretold_own"):
        for date in ("2024-01-01", "2024-01-03"):
            cluster.trigger(dag_id, logical_date=date)
        coming = cluster.api("GET", f"/dags/{dag_id}/upcoming", count=2)
        assert [run["logical_date"][:10] for run in coming] == ["2024-01-02", "2024-01-04"]
        (forecast,) = cluster.api("GET", f"/dags/{dag_id}")["on_unpause"]
        assert (forecast["runs_due"], forecast["first_logical_date"][:10]) == (2, "2024-01-02")
