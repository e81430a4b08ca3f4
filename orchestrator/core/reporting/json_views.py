"""The JSON of a run, which scripts depend on. Times are ISO 8601, with microseconds and offset."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NotRequired, overload

from typing_extensions import TypedDict

CLI_USER_AGENT = "orchestrator-cli"  # by which the server knows what to put in `triggered_by`


@overload
def iso(moment: datetime) -> str: ...
@overload
def iso(moment: datetime | None) -> str | None: ...
def iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="microseconds") if moment else None


# One task instance of a run.
class TaskView(TypedDict):
    state: str
    tries: int
    peak_memory_bytes: int | None  # these two are of its latest try
    cpu_seconds: float | None
    return_value: NotRequired[Any]
    worker: NotRequired[str]
    started_at: NotRequired[str]
    ended_at: NotRequired[str]
    reason: NotRequired[str]
    label: NotRequired[str]
    note: NotRequired[str]


# One deadline of a run. `missed` is null until it is due.
class DeadlineView(TypedDict):
    name: str | None
    due_at: str | None
    missed: bool | None
    error: str | None  # why its time could not be worked out


# One run of a DAG.
class RunView(TypedDict):
    dag_id: str
    run_id: str
    run_type: str
    state: str
    reason: str | None
    logical_date: str | None
    data_interval: list[str] | None
    run_after: str
    triggered_by: str | None
    triggering_user: str | None
    adopted_from: str | None  # the address of the Airflow that made it
    note: str | None
    conf: dict[str, Any]
    queued_at: str | None
    started_at: str | None
    ended_at: str | None
    tasks: NotRequired[dict[str, TaskView]]
    deadlines: NotRequired[list[DeadlineView]]


def deadline_troubles(deadlines: Iterable[DeadlineView]) -> Iterator[str]:
    """A sentence for each deadline that was missed, or could not be set."""
    for each in deadlines:
        name = f"The deadline {each['name']!r}" if each["name"] else "A deadline"
        if each["error"]:
            yield f"{name} could not be set, so it raises no alert: {each['error']}"
        elif each["missed"] and each["due_at"]:
            yield f"{name} was missed, at {each['due_at'][:19].replace('T', ' ')} UTC."
