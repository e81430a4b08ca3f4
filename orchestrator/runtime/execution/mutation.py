"""Applying `task_instance_mutation_hook` and priority strategies to task instances."""

import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowException, Unsupported
from orchestrator.authoring.extensions import policies
from orchestrator.authoring.extensions.priority_strategies import PriorityWeightStrategy
from orchestrator.authoring.tasks.arguments import CHECKS, whole_number
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.overrides import Overrides
from orchestrator.core.states import TaskState
from orchestrator.protocol.jobs import Attempt, FindOverrides
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.tracebacks import one_line, user_traceback

_SETTABLE = ("queue", "pool", "pool_slots", "executor", "executor_config", "run_as_user")
_FIXED = ("state", "try_number", "map_index", "start_date", "end_date", "note")
_AHEAD_SECONDS = 2.0  # that ready tasks may be kept waiting for the sake of later ones


def overrides_for(job: FindOverrides, dag: DAG) -> Iterator[Overrides]:
    """Decide for the instances in turn. One for which that fails is failed by its own attempt."""
    run = DagRun.from_info(job.run, dag)
    enough_at = time.monotonic() + _AHEAD_SECONDS
    for info in job.tasks:
        if info.state is TaskState.PENDING and time.monotonic() > enough_at:
            return
        try:
            yield _overrides(info, run)
        except Exception as error:
            log_failure(f"The settings of {info.task_id} are left as they are: {one_line(error)}")
            yield Overrides()


def _overrides(info: TaskInfo, run: DagRun) -> Overrides:
    ti = TaskInstance.from_info(replace(info, state=TaskState.PENDING), run)
    weight = _mutate(ti)
    changed = {name: getattr(ti, name) for name in ("queue", "pool", "pool_slots")}
    changed = {name: value for name, value in changed.items() if value != getattr(ti.task, name)}
    if ti.priority_weight != weight or isinstance(ti.task.weight_rule, PriorityWeightStrategy):
        changed["weight"] = ti.priority_weight
    # Once, or a hook that adds a try would add one before each.
    if not info.tries and ti.max_tries != info.max_tries:
        changed["max_tries"] = whole_number("max_tries", ti.max_tries, least=0)
    return msgspec.convert(changed, Overrides)


def _mutate(ti: TaskInstance) -> int:
    """Give an instance its weight and call the hooks. Returns its weight before the hooks."""
    task, settings = ti.task, vars(ti)
    if isinstance(rule := task.weight_rule, PriorityWeightStrategy):
        weight = whole_number(
            f"The result of {type(rule).__name__}.get_weight", rule.get_weight(ti)
        )
    else:
        weight = task.priority_weight_total
    settings.update(priority_weight=weight, executor_config=dict(task.executor_config))
    before = {name: getattr(ti, name) for name in _FIXED}
    policies.task_instance_mutation_hook(ti, ti.dag_run)
    for name in (name for name in _FIXED if getattr(ti, name) != before[name]):
        raise Unsupported(f"task_instance_mutation_hook cannot set {name}.")
    for name in settings.keys() & {*_SETTABLE, "priority_weight"}:
        settings[name] = CHECKS[name](name, settings[name])
    return int(weight)


def apply_to_attempt(job: Attempt, task: BaseOperator) -> None:
    """Give the task of an attempt the settings of its instance."""
    if not (
        isinstance(task.weight_rule, PriorityWeightStrategy)
        or policies.functions_named("task_instance_mutation_hook")
    ):
        return
    ti = _as_the_hook_sees(job.task, job.run, task)
    try:
        _mutate(ti)
    except Exception as error:
        log_failure(user_traceback(error))
        what = "task_instance_mutation_hook or the task's priority strategy"
        raise AirflowException(f"{what} failed: {one_line(error)}") from None
    for name in _SETTABLE:
        if getattr(ti, name) != getattr(task, name):
            setattr(task, name, getattr(ti, name))
    task._instance_settings = {"priority_weight": ti.priority_weight}


def _as_the_hook_sees(info: TaskInfo, run: RunInfo, task: BaseOperator) -> TaskInstance:
    """Airflow 2 calls the hook again in the task's process, and 3 only before the try begins."""
    if current.dialect() is Dialect.AIRFLOW_3:
        info = replace(info, tries=info.tries - 1, state=TaskState.PENDING)
    return TaskInstance.from_info(info, DagRun.from_info(run, task.dag))
