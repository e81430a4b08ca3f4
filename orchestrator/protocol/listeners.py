"""The changes of state that listeners hear of outside an attempt, by the names of their hooks."""

from msgspec import Struct

from orchestrator.core.records import TaskInfo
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
JOB_HOOKS = frozenset({*RUN_HOOKS.values(), *TASK_HOOKS.values()})


class StateChange(Struct, frozen=True, omit_defaults=True):
    """One call of a hook, about a run or one of its tasks."""

    hook: str
    message: str  # a run's `msg`, or a task's `error`
    task: TaskInfo | None = None
    previous: TaskState | None = None  # None if a person has set the state
