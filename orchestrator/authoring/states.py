"""Airflow's enumerations of states, run types and rules. Their members equal those in `core`."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from orchestrator.core import states
from orchestrator.core.spec import dag

OLD_TRIGGER_RULES = {
    "dummy": dag.TriggerRule.ALWAYS,
    "none_failed_or_skipped": dag.TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
}


class _Choices(StrEnum):
    """An enumeration of text values, with the helper methods that Airflow's have."""

    @classmethod
    def is_valid(cls, value: object) -> bool:
        return value in list(cls)

    @classmethod
    def all_triggers(cls) -> set[str]:
        return set(cls)


def _choices(name: str, *values: str) -> Any:
    members = {value.upper(): str(value) for value in values}
    return _Choices(name, members, module=__name__)  # type: ignore[call-arg]


def _generate_run_id(run_type: str, logical_date: datetime | None = None, suffix: str = "") -> str:
    """Airflow 2 passes the date, and Airflow 3 the text."""
    return f"{run_type}__{logical_date.isoformat() if logical_date else suffix}"


def _run_type_of(run_id: str) -> Any:
    named = (each for each in DagRunType if run_id.startswith(f"{each}__"))
    return next(named, DagRunType.MANUAL)


TriggerRule = _choices("TriggerRule", *dag.TriggerRule, *OLD_TRIGGER_RULES)
WeightRule = _choices("WeightRule", *dag.WeightRule)
DagRunState = _choices("DagRunState", *states.RunState)
DagRunType = _choices(
    "DagRunType",
    *states.RunType,
    *("dataset_triggered", "operator_triggered", "asset_materialization"),
)
DagRunType.generate_run_id = _generate_run_id
DagRunType.from_run_id = staticmethod(_run_type_of)
DagRunType.BACKFILL_JOB = DagRunType.BACKFILL
TaskInstanceState = _choices(
    "TaskInstanceState",
    *(state for state in states.TaskState if state is not states.TaskState.PENDING),
    "restarting",
)


def task_state(state: states.TaskState) -> Any:
    """Airflow's name for a state. A pending task has none."""
    return None if state is states.TaskState.PENDING else TaskInstanceState(state)


class State:
    """Task and run states under one name, and the usual sets of them."""

    NONE = None
    task_states = (None, *TaskInstanceState)
    dag_states = tuple(DagRunState)
    failed_states = frozenset(map(task_state, states.FAILED_STATES))
    success_states = frozenset({TaskInstanceState.SUCCESS, TaskInstanceState.SKIPPED})
    finished = failed_states | success_states | {TaskInstanceState.REMOVED}
    unfinished = frozenset(task_states) - finished
    finished_dr_states = frozenset({DagRunState.SUCCESS, DagRunState.FAILED})
    unfinished_dr_states = frozenset(dag_states) - finished_dr_states


for _state in TaskInstanceState:
    setattr(State, _state.name, _state)
