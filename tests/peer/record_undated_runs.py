"""Records what real Airflow 3 does in runs with no logical date.

python tests/peer/record_undated_runs.py AIRFLOW_3_ENVIRONMENT
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

sys.path.insert(0, str(Path(__file__).parents[1]))

from live_airflow import LiveAirflow
from support.undated_runs import CASE, DAG_IDS, RECORDED, play


class AirflowSide:
    def __init__(self, airflow):
        self._airflow = airflow

    def trigger(self, dag_id, run_id, date, conf):
        body = {"dag_run_id": run_id, "logical_date": date, "conf": conf}
        self._airflow.call("POST", f"/dags/{dag_id}/dagRuns", body)

    def ended(self, dag_id):
        found = self._airflow.call("GET", f"/dags/{dag_id}/dagRuns", state=["success", "failed"])
        return [run["dag_run_id"] for run in found["dag_runs"]]

    def tasks(self, dag_id, run_id):
        route = f"/dags/{dag_id}/dagRuns/{quote(run_id, safe='')}/taskInstances"

        def returned(task_id):
            answer = self._airflow.request("GET", f"{route}/{task_id}/xcomEntries/return_value")
            return answer.json()["value"] if answer.ok else None

        found = self._airflow.call("GET", route, limit=100)["task_instances"]
        return {ti["task_id"]: [ti["state"], returned(ti["task_id"])] for ti in found}


def record(airflow):
    airflow.wait_for_dags(*DAG_IDS)
    for dag_id in DAG_IDS:
        airflow.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})
    recorded = {"airflow": airflow.version, **play(AirflowSide(airflow))}
    RECORDED.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as dags:
        shutil.copy(CASE, dags)
        with LiveAirflow(sys.argv[1], dags) as live:
            record(live)
