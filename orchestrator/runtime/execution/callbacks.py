"""Callbacks and alert emails. One that raises changes nothing, and the next still runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_context import Context
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowException, AirflowTaskTerminated
from orchestrator.authoring.tasks.arguments import as_list
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.states import RunState, TaskState
from orchestrator.protocol.jobs import Callback
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.tracebacks import user_traceback

Callbacks = list[Callable[[Any], object]]

_CALLBACKS = {
    TaskState.SUCCESS: "on_success_callback",
    TaskState.SKIPPED: "on_skipped_callback",
    TaskState.FAILED: "on_failure_callback",
    TaskState.UP_FOR_RETRY: "on_retry_callback",
}
_EMAILS = {TaskState.FAILED: "email_on_failure", TaskState.UP_FOR_RETRY: "email_on_retry"}


def due_in_state(task: BaseOperator, state: TaskState) -> Callbacks:
    """The alert email and the callbacks that a task calls for when it reaches a state."""
    callbacks = as_list(getattr(task, _CALLBACKS[state])) if state in _CALLBACKS else []
    if task.email and state in _EMAILS and getattr(task, _EMAILS[state]):
        callbacks.insert(0, partial(_send_alert, task))
    return callbacks


def _send_alert(task: BaseOperator, context: Context) -> None:
    from orchestrator.operators.email.sending import send_task_alert

    send_task_alert(task, context, context["exception"])


def call_each(callbacks: Callbacks, context: current.Context) -> None:
    for callback in callbacks:
        try:
            callback(context)
        except (KeyboardInterrupt, AirflowTaskTerminated):
            raise
        except BaseException as error:
            log_failure(f"A callback failed, which changes nothing.\n{user_traceback(error)}")


def run_callbacks(job: Callback, dag: DAG) -> None:
    """Run a `Callback` job: that of a missed SLA, a task that could not run its own, or a run."""
    run = DagRun.from_info(job.run, dag)
    if job.missed_sla:
        from orchestrator.runtime.execution import sla_misses

        callbacks = sla_misses.notifications(dag, run, job.missed_sla)
        context = Context(dag=dag, dag_run=run, run_id=run.run_id)
    elif job.task:
        ti = TaskInstance.from_info(job.task, run)
        ti.task = dag.get_task(job.task.task_id)
        context = Context.of(ti)
        if job.task.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY):
            context["exception"] = AirflowException(job.reason)
        callbacks = due_in_state(ti.task, job.task.state)
    else:
        succeeded = job.run.state is RunState.SUCCESS
        callbacks = as_list(dag.on_success_callback if succeeded else dag.on_failure_callback)
        last = _last_to_end(run, None if succeeded else TaskState.FAILED)
        context = Context.of(last) if last else Context(dag=dag, dag_run=run, run_id=run.run_id)
    context["reason"] = job.reason
    if "ti" in context and not context["ti"].log_url:
        context["ti"].log_url = job.log_url
    with current.using(context=context):
        call_each(callbacks, context)


def _last_to_end(run: DagRun, preferred: TaskState | None) -> TaskInstance | None:
    """The task whose context a DAG's callback gets."""

    def rank(ti: TaskInstance) -> tuple[bool, float]:
        return ti.state == preferred, ti.end_date.timestamp() if ti.end_date else 0

    return max((ti for ti in run.get_task_instances() if ti.task), key=rank, default=None)
