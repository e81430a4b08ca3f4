"""Airflow's enumerations of states, run types and rules. Their members equal those in `core`."""

from datetime import datetime
from enum import StrEnum, auto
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


class TriggerRule(_Choices):
    """What the tasks before a task must have come to, for it to run."""

    ALL_SUCCESS = auto()
    ALL_FAILED = auto()
    ALL_DONE = auto()
    ALL_DONE_MIN_ONE_SUCCESS = auto()
    ALL_DONE_SETUP_SUCCESS = auto()
    ALL_SKIPPED = auto()
    ONE_SUCCESS = auto()
    ONE_FAILED = auto()
    ONE_DONE = auto()
    NONE_FAILED = auto()
    NONE_FAILED_MIN_ONE_SUCCESS = auto()
    NONE_SKIPPED = auto()
    ALWAYS = auto()
    DUMMY = auto()
    NONE_FAILED_OR_SKIPPED = auto()


class WeightRule(_Choices):
    """Which other tasks add their weight to a task's priority."""

    DOWNSTREAM = auto()
    UPSTREAM = auto()
    ABSOLUTE = auto()


class DagRunState(_Choices):
    """The states of a run."""

    QUEUED = auto()
    RUNNING = auto()
    SUCCESS = auto()
    FAILED = auto()


class DagRunType(_Choices):
    """What has started a run."""

    MANUAL = auto()
    SCHEDULED = auto()
    BACKFILL = auto()
    ASSET_TRIGGERED = auto()
    DATASET_TRIGGERED = auto()
    OPERATOR_TRIGGERED = auto()
    ASSET_MATERIALIZATION = auto()
    BACKFILL_JOB = BACKFILL

    def generate_run_id(
        run_type: str, logical_date: datetime | None = None, suffix: str = ""
    ) -> str:
        """Airflow 2 passes the date, and Airflow 3 the text."""
        return f"{run_type}__{logical_date.isoformat() if logical_date else suffix}"

    @staticmethod
    def from_run_id(run_id: str) -> "DagRunType":
        named = (each for each in DagRunType if run_id.startswith(f"{each}__"))
        return next(named, DagRunType.MANUAL)


class TaskInstanceState(_Choices):
    """The states of a task instance."""

    SCHEDULED = auto()
    QUEUED = auto()
    RUNNING = auto()
    UP_FOR_RETRY = auto()
    UP_FOR_RESCHEDULE = auto()
    DEFERRED = auto()
    AWAITING_INPUT = auto()
    SUCCESS = auto()
    FAILED = auto()
    SKIPPED = auto()
    UPSTREAM_FAILED = auto()
    REMOVED = auto()
    RESTARTING = auto()


def task_state(state: states.TaskState) -> Any:
    """Airflow's name for a state. A pending task has none."""
    return None if state is states.TaskState.PENDING else TaskInstanceState(state)


class State:
    """Task and run states under one name, and the usual sets of them."""

    NONE = None
    SCHEDULED = TaskInstanceState.SCHEDULED
    QUEUED = TaskInstanceState.QUEUED
    RUNNING = TaskInstanceState.RUNNING
    UP_FOR_RETRY = TaskInstanceState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskInstanceState.UP_FOR_RESCHEDULE
    DEFERRED = TaskInstanceState.DEFERRED
    AWAITING_INPUT = TaskInstanceState.AWAITING_INPUT
    SUCCESS = TaskInstanceState.SUCCESS
    FAILED = TaskInstanceState.FAILED
    SKIPPED = TaskInstanceState.SKIPPED
    UPSTREAM_FAILED = TaskInstanceState.UPSTREAM_FAILED
    REMOVED = TaskInstanceState.REMOVED
    RESTARTING = TaskInstanceState.RESTARTING

    task_states = (None, *TaskInstanceState)
    dag_states = tuple(DagRunState)
    failed_states = frozenset(map(task_state, states.FAILED_STATES))
    success_states = frozenset({TaskInstanceState.SUCCESS, TaskInstanceState.SKIPPED})
    finished = failed_states | success_states | {TaskInstanceState.REMOVED}
    unfinished = frozenset(task_states) - finished
    finished_dr_states = frozenset({DagRunState.SUCCESS, DagRunState.FAILED})
    unfinished_dr_states = frozenset(dag_states) - finished_dr_states
