"""The changes of state that listeners hear of outside an attempt, by the names of their hooks."""

from msgspec import Struct

from orchestrator.core.records import AssetUpdate, TaskInfo
from orchestrator.core.states import RunState, TaskState

RUN_HOOKS = {
    RunState.RUNNING: "on_dag_run_running",
    RunState.SUCCESS: "on_dag_run_success",
    RunState.FAILED: "on_dag_run_failed",
}
# By the state in which a try has left its task.
TASK_HOOKS = {
    TaskState.SUCCESS: "on_task_instance_success",
    TaskState.SKIPPED: "on_task_instance_skipped",
    TaskState.FAILED: "on_task_instance_failed",
    TaskState.UP_FOR_RETRY: "on_task_instance_failed",
}
CREATED_HOOKS = frozenset({"on_asset_created", "on_dataset_created"})
CHANGED_HOOKS = frozenset({"on_asset_changed", "on_dataset_changed", "on_asset_event_emitted"})
JOB_HOOKS = frozenset({*RUN_HOOKS.values(), *TASK_HOOKS.values(), *CREATED_HOOKS, *CHANGED_HOOKS})


class StateChange(Struct, frozen=True, omit_defaults=True):
    """One call of a hook, about a run or one of its tasks."""

    hook: str
    message: str  # a run's `msg`, or a task's `error`
    task: TaskInfo | None = None
    previous: TaskState | None = None  # None if a person has set the state


class AssetNews(Struct, frozen=True, omit_defaults=True):
    """The assets that a DAG is the first to name, and the updates that no task has made."""

    created: tuple[AssetUpdate, ...] = ()
    changed: tuple[AssetUpdate, ...] = ()
