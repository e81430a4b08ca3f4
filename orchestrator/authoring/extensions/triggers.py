"""`BaseTrigger`, which deferred tasks wait for, and the events that a trigger can yield."""

from collections.abc import AsyncGenerator, AsyncIterator, Hashable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from orchestrator.authoring.exceptions import TaskDeferred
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

    def run(self) -> Any:
        """An asynchronous generator of events, which overrides annotate in several ways."""
        raise NotImplementedError(f"{type(self).__name__} has no run() method.")

    async def cleanup(self) -> None:
        """Runs when the wait is over, however it ended."""

    async def on_kill(self) -> None:
        """Runs before `cleanup` if the task was cleared, marked or cancelled."""


class BaseEventTrigger(BaseTrigger):
    """A trigger that can watch an asset: each event that it yields is an update of that asset."""

    can_watch_assets = True
    asset_state_store: Any = None  # of the assets that it watches

    def shared_stream_key(self) -> Hashable | None:
        """Watchers with the same key, if it is not None, read one stream between them."""
        return None

    @classmethod
    def open_shared_stream(cls, kwargs: dict[str, Any]) -> AsyncIterator[Any]:
        raise NotImplementedError(f"{cls.__name__} has no open_shared_stream() method.")

    @classmethod
    def create_shared_stream_producer(cls, kwargs: dict[str, Any]) -> Any:
        """Takes the place of `open_shared_stream` for a source that wants acknowledgements."""
        raise NotImplementedError(f"{cls.__name__} has no create_shared_stream_producer() method.")

    def filter_shared_stream(
        self, shared_stream: AsyncIterator[Any]
    ) -> AsyncGenerator[TriggerEvent, None]:
        raise NotImplementedError(f"{type(self).__name__} has no filter_shared_stream() method.")


class HITLTrigger(BaseTrigger):
    """Stands for a person's reply. It never runs: a task that defers to it awaits input.

    What it is told of the request is stored already, by `upsert_hitl_detail`.
    """

    def __init__(self, *, timeout_datetime: datetime | None = None, **request: Any) -> None:
        super().__init__()
        self.timeout_datetime = timeout_datetime

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.providers.standard.triggers.hitl.HITLTrigger", {}


class TaskAwaitingInput(TaskDeferred):
    """Waits for the reply to the task's request, then calls the operator's named method with it."""

    def __init__(
        self,
        *,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        trigger = HITLTrigger()
        super().__init__(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)
