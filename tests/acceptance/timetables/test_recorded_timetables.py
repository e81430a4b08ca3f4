"""Custom timetables plan the runs that real Airflow planned."""

import json
from datetime import datetime

import pytest
from support.command import CASES, wait_for

CASE = CASES / "timetables"
RECORDED = {version: json.loads((CASE / f"airflow{version}.json").read_text()) for version in "23"}


def moments(texts):
    return list(map(datetime.fromisoformat, texts))


def test_run_takes_its_interval_from_the_timetable(orchestrator):
    date, dag_id = RECORDED["2"]["manual_date"], "trading_days_2"
    run = orchestrator.run(CASE, "--airflow", 2, "--dag", dag_id, "--date", date)
    assert run["tasks"]["interval"]["return_value"] == RECORDED["2"]["dags"][dag_id]["manual"]


@pytest.mark.parametrize("version", "23")
def test_a_cluster_catches_up_triggers_and_backfills_as_recorded(cluster, version, subtests):
    recorded = RECORDED[version]
    cluster.submit(CASE, "--airflow", version)
    for dag_id, wanted in recorded["dags"].items():
        with subtests.test(dag_id):
            planned = wanted["scheduled"]
            upcoming = cluster.api("GET", f"/dags/{dag_id}/upcoming", count=20)
            assert moments(run["run_at"] for run in upcoming) == moments(
                run["run_after"] for run in planned
            )
            (forecast,) = cluster.api("GET", f"/dags/{dag_id}")["on_unpause"]
            assert (forecast["runs_due"], forecast["more"]) == (len(planned), False)

            cluster.api("PATCH", f"/dags/{dag_id}", {"paused": False})
            for run in planned:
                for name in run.keys() & {"interval", "neighbours"}:
                    task = cluster.run(dag_id, run["run_id"]).wait_for(name, state="success")
                    assert task["return_value"] == run[name]
            wait_for(lambda dag=dag_id: cluster.api("GET", f"/dags/{dag}")["next_run"] is None)
            assert len(cluster.runs(dag_id)) == len(planned)

            manual = cluster.trigger(dag_id, logical_date=recorded["manual_date"]).show()
            assert moments(manual["data_interval"]) == moments(wanted["manual"])

            dates = dict(zip(("first", "last"), recorded["backfill_range"], strict=True))
            made, again = (cluster.api("POST", f"/dags/{dag_id}/backfills", dates) for _ in "12")
            assert moments(run["logical_date"] for run in made) == moments(wanted["backfill"])
            assert all(run["run_id"] for run in made)
            assert not any(run["run_id"] for run in again)
