import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from airflow.providers.standard.sensors.asset import AssetEventSensor, RunStart
from airflow.providers.standard.triggers.external_task import DagStateTrigger, WorkflowTrigger
from airflow.providers.standard.triggers.file import (
    DirectoryFileDeleteTrigger,
    FileDeleteTrigger,
    FileTrigger,
)
from airflow.sdk import DAG, Asset, AssetWatcher, BaseOperator, task
from airflow.triggers.testing import SuccessTrigger

WATCHER = AssetWatcher(name="flag", trigger=FileDeleteTrigger(filepath="/nowhere/flag"))
WATCHED = Asset("watched_by_a_case", watchers=[WATCHER])
MADE = Asset("made_by_a_case")


class Waits(BaseOperator):
    def execute(self, context):
        folder, run = tempfile.mkdtemp(), {"run_ids": [context["run_id"]]}
        (file := Path(folder, "a.csv")).touch()
        trigger = {
            "file": FileTrigger(f"{folder}/*.csv"),
            "file_delete": FileDeleteTrigger(str(file)),
            "directory": DirectoryFileDeleteTrigger(directory=folder, filename="a.csv"),
            "success": SuccessTrigger(),
            "workflow": WorkflowTrigger(
                self.dag_id, external_task_ids=["makes"], allowed_states=["success"], **run
            ),
            "dag_state": DagStateTrigger(self.dag_id, states=["running"], **run),
        }[self.task_id]
        self.defer(trigger=trigger, method_name="done", kwargs={"path": str(file)})

    def done(self, context, event, path):
        is_left = Path(path).exists()
        Path(path).unlink(missing_ok=True)
        Path(path).parent.rmdir()
        if self.task_id == "directory":
            event = event == {"filepath": path}
        if self.task_id == "dag_state":
            event = [event[0], event[1][context["run_id"]], len(event[1])]
        return [event, is_left]


with DAG("watched_asset_and_triggers", start_date=datetime(2024, 1, 1), schedule=[WATCHED]):

    @task(outlets=[MADE])
    def makes(outlet_events=None):
        outlet_events[MADE].extra = {"rows": 3}
        return [each.name for each in WATCHED.watchers]

    names = ("file", "file_delete", "directory", "success", "workflow", "dag_state")
    sensor = AssetEventSensor(
        task_id="sees_it",
        asset=MADE,
        after=RunStart(offset=timedelta(seconds=-1)),
        ascending=False,
        limit=1,
        process_result=lambda events: [[e.extra, e.source_task_id] for e in events],
    )
    makes() >> [sensor, *(Waits(task_id=name) for name in names)]
