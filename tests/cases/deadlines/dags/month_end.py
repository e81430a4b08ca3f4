from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, AsyncCallback, DeadlineAlert, DeadlineReference, SyncCallback, task
from airflow.sdk.definitions.deadline import VariableInterval
from deadline_parts import CloseOfBooks, Pager, note, note_bare, note_later

HOUR, TEXT = timedelta(hours=1), {"text": "{{ dag_run.dag_id }} is late"}
ON_THE_DAY = DeadlineReference.DAGRUN_LOGICAL_DATE
NEW_YEAR = DeadlineReference.FIXED_DATETIME(datetime(2024, 1, 1, tzinfo=UTC))

with DAG(
    "month_end",
    deadline=[
        DeadlineAlert(ON_THE_DAY, HOUR, AsyncCallback(note_later, {"label": "logical date"})),
        DeadlineAlert(NEW_YEAR, -HOUR, SyncCallback("deadline_parts.note", {"label": "fixed"})),
        DeadlineAlert(CloseOfBooks(), HOUR, SyncCallback(note, {"label": "own"}), name="books"),
        DeadlineAlert(
            ON_THE_DAY, VariableInterval("grace"), SyncCallback(note, {"label": "grace"})
        ),
        DeadlineAlert(ON_THE_DAY, 2 * HOUR, SyncCallback(note_bare, {"label": "no context"})),
        DeadlineAlert(ON_THE_DAY, 3 * HOUR, AsyncCallback(Pager, TEXT)),
        DeadlineAlert(ON_THE_DAY, 4 * HOUR, SyncCallback(Pager, TEXT)),
        DeadlineAlert(
            DeadlineReference.DAGRUN_QUEUED_AT, HOUR, SyncCallback(note, {"label": "met"})
        ),
        DeadlineAlert(
            DeadlineReference.AVERAGE_RUNTIME(), -HOUR, SyncCallback(note, {"label": "no past"})
        ),
    ],
):
    task(lambda: None, task_id="close")()
