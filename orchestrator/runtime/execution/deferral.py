"""`self.defer()`, as an attempt sees it: leaving with a trigger, and coming back with its event."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator.airflow_compat.shims.utils import import_string
from orchestrator.authoring import current
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    TaskDeferred,
)
from orchestrator.authoring.extensions.triggers import FAILED_TRIGGER, HITLTrigger
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.errors import BadInput
from orchestrator.core.states import Ending
from orchestrator.protocol.deferral import Deferral, Fired, Firing, Resumption
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.xcom_codec import decode, encode
from orchestrator.runtime.loading.loader import module_name


def execute(
    task: BaseOperator, context: Context, resumption: Resumption | None, *, in_place: bool
) -> Any:
    """Start or resume a task. Raises TaskDeferred, unless it is to wait for triggers in place."""
    step: Callable[..., Any] = task.execute
    if resumption:
        kwargs = decode(resumption.kwargs or "{}")
        step = partial(_resume, task, resumption.method, kwargs, resumption.fired)
    elif task.start_from_trigger:
        step = partial(_defer_at_once, task)
    while True:
        try:
            return step(context=context)
        except TaskDeferred as raised:
            if not in_place or isinstance(raised.trigger, HITLTrigger):
                raise
            deferred = raised
        fired = _wait(deferred, context)
        step = partial(_resume, task, deferred.method_name, deferred.kwargs or {}, fired)


def outcome_of(
    deferred: TaskDeferred, task: BaseOperator, file: str, seconds_left: float | None
) -> Outcome:
    """End an attempt that waits for a trigger or a person. The arguments are `deferral_of`'s."""
    if not isinstance(deferred.trigger, HITLTrigger):
        request = deferral_of(deferred, task, file, seconds_left)
        task_log.info("Deferred, to wait for %s.", request.name)
        return Outcome(Ending.DEFERRED, f"it waits for {request.name}", deferral=request)
    until = deferred.trigger.timeout_datetime
    request = deferral_of(deferred, task, file, until.timestamp() - time.time() if until else None)
    task_log.info("Waiting for a person to answer.")
    return Outcome(Ending.AWAITING_INPUT, "it waits for a person", deferral=request)


def has_used_up_time(resumption: Resumption | None) -> bool:
    """Whether the wait before this attempt counts for execution_timeout. A person's does not."""
    return resumption is not None and resumption.fired.kind is not Firing.REPLY


def deferral_of(
    deferred: TaskDeferred, task: BaseOperator, file: str, seconds_left: float | None
) -> Deferral:
    """Describe a trigger for the cluster to store.

    `seconds_left` is what remains of the task's execution_timeout.
    """
    name = type(deferred.trigger).__name__
    class_path, arguments = deferred.trigger.serialize()
    try:
        texts = encode(arguments), encode(deferred.kwargs or {})
    except BadInput as error:
        raise AirflowException(f"The task cannot defer to {name}. {error}") from None
    limits = (seconds_left, _seconds(deferred))
    return Deferral(
        name=name,
        class_path=class_path,
        arguments=texts[0],
        method=deferred.method_name,
        kwargs=texts[1],
        seconds=min((limit for limit in limits if limit is not None), default=None),
        queue=task.queue,
        dialect=current.dialect(),
        dag_file=file if module_name(file) in class_path + texts[0] else None,
    )


def _seconds(deferred: TaskDeferred) -> float | None:
    return None if deferred.timeout is None else deferred.timeout.total_seconds()


def _defer_at_once(task: BaseOperator, context: Context) -> None:
    """Defer to the trigger of a task that has `start_from_trigger`."""
    start = task.start_trigger_args
    arguments = dict(start.trigger_kwargs or {})
    arguments.update(
        {name: getattr(task, name) for name in arguments.keys() & task.template_fields}
    )
    task.defer(
        trigger=import_string(start.trigger_cls)(**arguments),
        method_name=start.next_method,
        kwargs=start.next_kwargs,
        timeout=start.timeout,
    )


def _wait(deferred: TaskDeferred, context: Context) -> Fired:
    import asyncio

    from orchestrator.runtime.triggerer.run_trigger import wait_in_place

    deferred.trigger.task_instance = context["ti"]
    task_log.info("Waiting for %s", type(deferred.trigger).__name__)
    return asyncio.run(wait_in_place(deferred.trigger, _seconds(deferred)))


def _resume(
    task: BaseOperator, method: str, kwargs: dict[str, Any], fired: Fired, context: Context
) -> Any:
    """Go on with a task as its trigger says: call its method, or end it."""
    if fired.kind is Firing.EVENT:
        return task.resume_execution(method, {**kwargs, "event": decode(fired.value)}, context)
    if fired.kind is Firing.REPLY:
        from orchestrator.operators.approvals.requests import event_of_reply

        return task.resume_execution(method, {**kwargs, "event": event_of_reply()}, context)
    if fired.kind in (Firing.ERROR, Firing.TIMEOUT):
        failure = {"error": fired.value, "timed_out": fired.kind is Firing.TIMEOUT}
        return task.resume_execution(FAILED_TRIGGER, failure, context)
    for key, value in decode(fired.value).items():
        context["ti"].xcom_push(key, value)
    if fired.kind is Firing.SKIPPED:
        raise AirflowSkipException("its trigger skipped it")
    if fired.kind is Firing.FAILED:
        raise AirflowFailException("Its trigger ended it as failed.")
    return None
