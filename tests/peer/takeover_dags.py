"""The DAGs of takeover.py, for Airflow 2 and 3 alike. It fills in the two constants."""

import os
import time
from datetime import datetime, timedelta

from airflow import DAG
from airflow.datasets import Dataset
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator
from airflow.timetables.interval import CronDataIntervalTimetable

JOURNAL = ""
START = ""

start, minute = datetime.fromisoformat(START), timedelta(minutes=1)
rows = Dataset("file://takeover/rows")


@task
def note(seen="", **context):
    side = "here" if "ORCHESTRATOR_TASK" in os.environ else "there"
    date = context.get("logical_date")
    events = context.get("triggering_asset_events") or context.get("triggering_dataset_events")
    dates = [e.extra["date"] for found in events.values() for e in found] if events else []
    with open(JOURNAL, "a") as journal:  # noqa: PTH123
        for each in dates or [date.isoformat()]:
            journal.write(f"{context['dag'].dag_id} {each} {side} {seen or '-'}\n")
    if context["task"].outlets:
        context["outlet_events"][rows].extra = {"date": date.isoformat()}
    return [1, 2]


@task
def fail_on_even_minutes(logical_date=None):
    assert logical_date.minute % 2


with DAG("catches_up", schedule="* * * * *", start_date=start, catchup=True, max_active_runs=1):
    last = "{{ prev_data_interval_end_success.isoformat() if prev_data_interval_end_success }}"
    note.override(depends_on_past=True, outlets=[rows])(last)

with DAG("consumer", schedule=[rows], start_date=start, catchup=False):
    note()

intervals = CronDataIntervalTimetable("* * * * *", "UTC")
with DAG("latest_only", schedule=intervals, start_date=start, catchup=False):
    done = note()
    done >> fail_on_even_minutes() >> EmptyOperator(task_id="after")

with DAG("by_delta", schedule=minute, start_date=start + timedelta(seconds=17), catchup=True):
    done = note()
    choice = task.branch(lambda: "taken", task_id="choose")()
    task(lambda x: x, task_id="each").expand(x=done) >> choice
    choice >> [EmptyOperator(task_id="taken"), EmptyOperator(task_id="left")]
    done >> EmptyOperator(task_id="clean_up").as_teardown()

with DAG("backlog", schedule="* * * * *", start_date=start - 90 * minute, catchup=True):
    note()

with DAG("endless", schedule="@continuous", start_date=start, max_active_runs=1, catchup=False):
    note() >> task(lambda: time.sleep(5), task_id="sleep")()
