"""Settings of a DAG and its tasks that only describe them. The cluster decides nothing by these."""

from typing import Any

from msgspec import Struct


def iso_duration(seconds: float) -> str:
    """Write a length of time as ISO 8601 does, such as P1DT2H."""
    minutes, rest = divmod(abs(seconds), 60)
    hours, minutes = divmod(int(minutes), 60)
    days, hours = divmod(hours, 24)
    parts = ((hours, "H"), (minutes, "M"), (f"{rest:f}".rstrip("0").rstrip("."), "S"))
    time = "".join(f"{count}{unit}" for count, unit in parts if float(count))
    text = f"{days}D" * bool(days) + f"T{time}" * bool(time)
    return f"{'-' * (seconds < 0)}P{text or 'T0S'}"


class TaskDetails(Struct, frozen=True, omit_defaults=True):
    """What a task's own process applies, and what its operator's class declares."""

    module: str | None = None
    template_fields: tuple[str, ...] = ()
    field_types: tuple[str, ...] = ()  # of their values before rendering, where that is a plain one
    ui_color: str = "#fff"
    ui_fgcolor: str = "#000"
    extra_links: tuple[str, ...] = ()
    execution_timeout: float | None = None
    is_result: bool = False  # its return value is its run's


class DagDetails(Struct, frozen=True, omit_defaults=True):
    """A spec that was stored by an earlier release has only the defaults."""

    timezone: str | None = None
    timetable_class: str | None = None
    default_args: dict[str, Any] = {}  # those that every operator takes, as JSON
    owner_links: dict[str, str] = {}
    template_searchpath: tuple[str, ...] = ()
    renders_native_objects: bool = False
    is_paused_upon_creation: bool | None = None
    # Those of the first task of each operator, and of the tasks that differ from that one.
    by_operator: dict[str, TaskDetails] = {}
    by_task: dict[str, TaskDetails] = {}

    def of_task(self, task_id: str, operator: str) -> TaskDetails:
        return self.by_task.get(task_id) or self.by_operator.get(operator) or TaskDetails()
