"""`BaseTrigger`, which deferred tasks wait for, and the events that a trigger can yield."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from orchestrator.authoring.logs import LoggingMixin
from orchestrator.protocol.xcom_classes import stored_as

# The `next_method` of a task whose trigger has failed or timed out.
FAILED_TRIGGER = "__fail__"


@stored_as("TriggerEvent")
@dataclass
class TriggerEvent:
    """What a trigger yields when it fires. The task resumes with the payload."""

    payload: Any


@stored_as("BaseTaskEndEvent")
class BaseTaskEndEvent(TriggerEvent):
    """An event that ends the task in a state, where another would call its method."""

    task_instance_state: str

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__(self.task_instance_state)
        self.xcoms = xcoms


@stored_as("TaskSuccessEvent")
class TaskSuccessEvent(BaseTaskEndEvent):
    """Ends the deferred task as a success."""

    task_instance_state = "success"


@stored_as("TaskFailedEvent")
class TaskFailedEvent(BaseTaskEndEvent):
    """Ends the deferred task as failed."""

    task_instance_state = "failed"


@stored_as("TaskSkippedEvent")
class TaskSkippedEvent(BaseTaskEndEvent):
    """Ends the deferred task as skipped."""

    task_instance_state = "skipped"


@stored_as("StartTriggerArgs")
@dataclass
class StartTriggerArgs:
    """The trigger that an operator with `start_from_trigger` defers to at once."""

    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None


class BaseTrigger(LoggingMixin):
    """What `self.defer()` waits for. It runs on a worker's event loop, beside many others."""

    task_instance: Any = None
    trigger_id: int | None = None

    def __init__(self, **kwargs: Any) -> None:
        pass

    @property
    def task_id(self) -> str | None:
        return vars(self).get("task_id") or getattr(self.task_instance, "task_id", None)

    @task_id.setter
    def task_id(self, task_id: str | None) -> None:
        vars(self)["task_id"] = task_id

    def serialize(self) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError(
            f"{type(self).__name__} has no serialize() method, to return its class's dotted path "
            "and its arguments."
        )

    def run(self) -> AsyncGenerator[TriggerEvent, None]:
        raise NotImplementedError(f"{type(self).__name__} has no run() method.")

    async def cleanup(self) -> None:
        """Runs when the wait is over, however it ended."""

    async def on_kill(self) -> None:
        """Runs before `cleanup` if the task was cleared, marked or cancelled."""
