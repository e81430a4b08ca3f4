"""Base classes that users and provider packages extend: triggers, notifiers and links."""

import copy
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from orchestrator.authoring.host import Context
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.authoring.templates import Templated, build_environment

# The `next_method` of a task whose trigger has failed or timed out.
FAILED_TRIGGER = "__fail__"
_OF_SLA_MISS = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")


@dataclass
class TriggerEvent:
    payload: Any


class BaseTaskEndEvent(TriggerEvent):
    """Ends the task in a state, where another event would call its method."""

    task_instance_state: str

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__(self.task_instance_state)
        self.xcoms = xcoms


class TaskSuccessEvent(BaseTaskEndEvent):
    task_instance_state = "success"


class TaskFailedEvent(BaseTaskEndEvent):
    task_instance_state = "failed"


class TaskSkippedEvent(BaseTaskEndEvent):
    task_instance_state = "skipped"


@dataclass
class StartTriggerArgs:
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


class BaseNotifier(Templated, LoggingMixin):
    """A callback with template fields."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    render_template_as_native_obj = False
    _dag: Any = None

    def __init__(self, context: Context | None = None) -> None:
        self.context = context or {}

    def notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no notify() method.")

    def get_template_env(self, dag: Any = None) -> Any:
        dag = dag or self._dag
        return dag._environment(False) if dag else build_environment(None, False)

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        self._dag = context.get("dag")
        super().render_template_fields(context, jinja_env)

    def __call__(self, *given: Any) -> None:
        """With a context, or with the arguments of an `sla_miss_callback`."""
        named: Any = dict(zip(_OF_SLA_MISS, given, strict=False))
        # One notifier often serves many tasks, so its templates must survive.
        notifier, context = copy.copy(self), copy.copy(given[0]) if len(given) == 1 else named
        context.update({name: getattr(self, name) for name in self.template_fields})
        notifier.render_template_fields(context)
        notifier.notify(context)


class BaseOperatorLink:
    """Operators may declare links. The UI does not show them."""

    operators: Sequence[type] = ()
