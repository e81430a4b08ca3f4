"""The triggers that wait for runs, tasks and files, under Airflow 2's paths."""

from support.command import write

CODE = """
    from datetime import datetime, timedelta, timezone
    from airflow.models import DAG, BaseOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.triggers.external_task import DagStateTrigger, TaskStateTrigger, WorkflowTrigger
    from airflow.triggers.file import FileTrigger

    class Waits(BaseOperator):
        def execute(self, context):
            dates, now = [context["logical_date"]], datetime.now(timezone.utc)
            trigger = {
                "task": TaskStateTrigger("older", dates, now, task_id="first"),
                "late": TaskStateTrigger("older", dates, now - timedelta(hours=1), task_id="first"),
                "run": DagStateTrigger("older", ["running"], execution_dates=dates),
                "failed": WorkflowTrigger("older", None, dates, failed_states=["running"]),
                "file": FileTrigger(__file__),
            }[self.task_id]
            self.defer(trigger=trigger, method_name="done")

        def done(self, context, event):
            return event[0] if self.task_id == "run" else event

    with DAG("older", schedule_interval=None):
        names = ("task", "late", "run", "failed", "file")
        EmptyOperator(task_id="first") >> [Waits(task_id=name) for name in names]
"""


def test_each_resumes_its_task_with_airflows_event(orchestrator, tmp_path):
    tasks = orchestrator.run(write(tmp_path / "older.py", CODE))["tasks"]
    assert {name: task.get("return_value") for name, task in tasks.items()} == {
        "first": None,
        "task": {"status": "success"},
        "late": {"status": "timeout"},
        "run": "airflow.triggers.external_task.DagStateTrigger",
        "failed": {"status": "failed"},
        "file": True,
    }
