"""Naming the settings in which two versions of a DAG, a task or a lock differ."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from orchestrator.core.connections.sensitive_values import is_sensitive
from orchestrator.core.previews.report import Setting
from orchestrator.core.spec.dag import DagSpec, TaskSpec
from orchestrator.core.wording import shortened

_LONGEST_VALUE = 120
_TWO_LOADS_APART = timedelta(hours=1)
# They follow from the code or from other settings, or are told of elsewhere.
_UNTOLD = frozenset(
    {"line", "task_type", "argument_hashes", "waits_for_tasks", "is_empty", "waits_in_slot"}
    | {"tasks", "details", "other_schedule", "reads", "ids_vary", "expansions", "groups"}
    | {"combinations", "schedule", "retry", "params", "dialect", "assets"}
)
_WITHOUT_VALUES = frozenset({"doc", "code"})
# As DAG files call them.
_NAMES = {
    "fingerprint": "code",
    "max_active_per_dag": "max_active_tis_per_dag",
    "max_active_per_run": "max_active_tis_per_dagrun",
    "waits_for_dag": "external_dag_id",
    "triggers_dag": "trigger_dag_id",
    "starts_paused": "is_paused_upon_creation",
    "run_timeout": "dagrun_timeout",
}
_PIN = re.compile(r"([\w.-]+)\s*(?:===?|@)\s*([^\s;]+)")


class _Described(NamedTuple):
    """A value that is compared whole, and shown as a text."""

    text: str
    value: object


def without_clock(stored: DagSpec, before: DagSpec, after: DagSpec) -> DagSpec:
    """Return `before`, with the dates of `after` where both come from the clock, as `now()` does.

    `stored` is an earlier load of the code that `before` is from.
    """

    def aligned(earlier: Any, old: Any, new: Any) -> Any:
        dates = {}
        for name in ("start_date", "end_date"):
            first, second, third = (getattr(each, name, None) for each in (earlier, old, new))
            if first and second and third and first != second:
                dates[name] = third if abs(third - second) < _TWO_LOADS_APART else second
        return replace(old, **dates)

    earlier, new = ({task.task_id: task for task in spec.tasks} for spec in (stored, after))
    return replace(
        before,
        schedule=aligned(stored.schedule, before.schedule, after.schedule),
        tasks=tuple(aligned(earlier.get(t.task_id), t, new.get(t.task_id)) for t in before.tasks),
    )


def of_dag(before: DagSpec, after: DagSpec) -> tuple[Setting, ...]:
    old, new = _parts(before), _parts(after)
    # A part that comes or goes shows in the tasks or the schedule.
    parts = (Setting(name) for name, part in new.items() if old.get(name, part) != part)
    return (*_differences(_dag_values(before), _dag_values(after)), *parts)


def of_tasks(before: DagSpec, after: DagSpec) -> dict[str, tuple[Setting, ...]]:
    """By task id, what differs in each task that both versions have."""
    old, found = {task.task_id: task for task in before.tasks}, {}
    inherited = of_dag(before, after)  # such as the start date
    for task in (task for task in after.tasks if task.task_id in old):
        values = _task_values(before, old[task.task_id]), _task_values(after, task)
        if own := tuple(
            each for each in _differences(*values) if each.before is None or each not in inherited
        ):
            found[task.task_id] = own
    return found


def of_locks(before: str | None, after: str | None) -> tuple[Setting, ...]:
    """The packages that are added, dropped, or locked to another version."""
    old, new = (
        {pin[1]: pin[2] for pin in map(_PIN.match, (lock or "").splitlines()) if pin}
        for lock in (before, after)
    )
    return tuple(_differences(old, new))


def _dag_values(spec: DagSpec) -> dict[str, object]:
    schedule = spec.schedule
    values = _told(spec) | {"airflow": int(spec.dialect.version)}
    values["schedule"] = _Described(
        schedule.summary or "none", (schedule.timetable, schedule.assets)
    )
    values |= {name: getattr(schedule, name) for name in ("start_date", "end_date", "catchup")}
    values["timezone"] = spec.details.timezone
    values["watchers"] = {asset.uri: asset.watchers for asset in spec.assets if asset.watchers}
    for name, param in spec.params.items():
        is_open = param.has_default and not (param.is_secret or is_sensitive(name))
        text = json.dumps(param.default) if is_open else "set"
        values[f"params.{name}"] = _Described(text, param)
    return values


def _parts(spec: DagSpec) -> dict[str, object]:
    assets = {f"asset {each.uri}": replace(each, watchers=()) for each in spec.assets}
    return {**assets, **{f"group {each.group_id}": each for each in spec.groups}}


def _task_values(spec: DagSpec, task: TaskSpec) -> dict[str, object]:
    retry, details = task.retry, spec.details.of_task(task.task_id, task.operator)
    return _told(task) | {
        "retries": retry.retries,
        "retry_delay": _duration(retry.delay),
        "retry_exponential_backoff": retry.backoff,
        "max_retry_delay": _duration(retry.max_delay),
        "execution_timeout": _duration(details.execution_timeout),
        "expand": spec.expansions.get(task.mapped_by or ""),
    }


def _told(spec: DagSpec | TaskSpec) -> dict[str, object]:
    return {_NAMES.get(k, k): value for k, value in asdict(spec).items() if k not in _UNTOLD}


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:g} s"


def _differences(before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[Setting]:
    for name in {**before, **after}:
        if (old := before.get(name)) != (new := after.get(name)):
            texts = _text(old), _text(new)
            is_telling = None not in texts and texts[0] != texts[1] and name not in _WITHOUT_VALUES
            yield Setting(name, *texts) if is_telling else Setting(name)


def _text(value: object) -> str | None:
    match value:
        case _Described():
            return shortened(value.text, _LONGEST_VALUE)
        case None | ():
            return "none"
        case datetime():
            return value.isoformat(" ").removesuffix("+00:00").removesuffix(" 00:00:00")
        case str() | int() | float():
            return shortened(str(value), _LONGEST_VALUE)
        case tuple() if all(isinstance(item, str) for item in value):
            return shortened(", ".join(value), _LONGEST_VALUE)
    return None
