"""`self.defer()`: the trigger runs in the task's own process, which keeps its slot."""

import pkgutil
from contextlib import aclosing
from functools import partial
from typing import Any

from orchestrator.authoring.exceptions import TaskDeferralError, TaskDeferralTimeout, TaskDeferred
from orchestrator.authoring.host import Context
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.operator import BaseOperator


def execute(task: BaseOperator, context: Context) -> Any:
    """Call `execute`, and after each deferral the method that it names."""
    step = partial(_defer_at_once, task) if task.start_from_trigger else task.execute
    while True:
        try:
            return step(context=context)
        except TaskDeferred as raised:
            deferral = raised
        import asyncio

        deferral.trigger.task_instance = context["ti"]
        task_log.info("Waiting for %s", type(deferral.trigger).__name__)
        event = asyncio.run(_first_event(deferral))
        method = getattr(task, deferral.method_name)
        step = partial(method, **{**(deferral.kwargs or {}), "event": event})


def _defer_at_once(task: BaseOperator, context: Context) -> None:
    start = task.start_trigger_args
    task.defer(
        trigger=pkgutil.resolve_name(start.trigger_cls)(**(start.trigger_kwargs or {})),
        method_name=start.next_method,
        kwargs=start.next_kwargs,
        timeout=start.timeout,
    )


async def _first_event(deferral: TaskDeferred) -> Any:
    import asyncio

    trigger, name = deferral.trigger, type(deferral.trigger).__name__
    limit = asyncio.timeout(deferral.timeout.total_seconds() if deferral.timeout else None)
    try:
        async with limit, aclosing(trigger.run()) as events:
            async for event in events:
                return event.payload
    except TimeoutError:
        if limit.expired():
            raise TaskDeferralTimeout(f"{name} did not fire within {deferral.timeout}.") from None
        raise
    finally:
        await trigger.cleanup()
    raise TaskDeferralError(f"{name} ended without an event.")
