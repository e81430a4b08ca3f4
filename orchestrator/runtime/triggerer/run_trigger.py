"""Running one trigger until its first event."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from orchestrator.authoring.extensions.triggers import BaseTaskEndEvent, BaseTrigger, TriggerEvent
from orchestrator.protocol.deferral import Fired, Firing
from orchestrator.protocol.xcom_codec import encode
from orchestrator.runtime import debugging
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.tracebacks import one_line, user_traceback


async def first_event(trigger: BaseTrigger, is_stopped: Callable[[], bool]) -> Fired | None:
    """Run a trigger until it fires. Whatever it raises becomes an error for its task to report.

    The result is None once it is stopped, even if it catches the cancellation and ends or yields.
    """
    name = type(trigger).__name__
    try:
        async with aclosing(trigger.run()) as events:
            async for event in events:
                return None if is_stopped() else _fired(event)
    except BaseException as error:
        if is_stopped():
            return None
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if not isinstance(error, Exception | SystemExit | asyncio.CancelledError):
            raise
        return failure(name, error)
    return None if is_stopped() else Fired(Firing.ERROR, f"{name} ended without an event.")


def failure(name: str, error: BaseException) -> Fired:
    log_failure(f"The trigger failed.\n{user_traceback(error)}")
    debugging.stop_at(error)
    return Fired(Firing.ERROR, f"{name} failed: {one_line(error)}")


def _fired(event: TriggerEvent) -> Fired:
    if isinstance(event, BaseTaskEndEvent):
        return Fired(Firing(event.task_instance_state), encode(event.xcoms or {}))
    if not isinstance(event, TriggerEvent):
        raise TypeError(f"run() must yield a TriggerEvent, not {type(event).__name__}.")
    return Fired(Firing.EVENT, encode(event.payload))


async def clean_up(trigger: BaseTrigger, *, kill: bool) -> None:
    for name in ("on_kill", "cleanup") if kill else ("cleanup",):
        try:
            await getattr(trigger, name)()
        except (Exception, SystemExit) as error:
            log_failure(f"The trigger's {name}() failed.\n{user_traceback(error)}")


async def wait_in_place(trigger: BaseTrigger, seconds: float | None) -> Fired:
    """Wait for a trigger in the task's own process, as `tasks test` and `dag.test()` do."""
    try:
        async with asyncio.timeout(seconds) as limit:
            fired = await first_event(trigger, limit.expired)
        return fired or Fired(Firing.TIMEOUT, f"{type(trigger).__name__} did not fire in time.")
    finally:
        await clean_up(trigger, kill=False)
