"""Base classes that users and provider packages extend: triggers, notifiers and links."""

import copy
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from orchestrator.authoring.host import Context
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.authoring.templates import Renderer


@dataclass
class TriggerEvent:
    payload: Any


@dataclass
class StartTriggerArgs:
    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None


class BaseTrigger(LoggingMixin):
    """What `self.defer()` waits for. It runs in the task's own process."""

    task_instance: Any = None

    def __init__(self, **kwargs: Any) -> None:
        pass

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise NotImplementedError(f"{type(self).__name__} has no run() method.")

    async def cleanup(self) -> None:
        """Runs when the wait is over, however it ended."""


class BaseNotifier(LoggingMixin):
    """A callback with template fields."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()

    def notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no notify() method.")

    def render_template_fields(self, context: Context) -> None:
        Renderer(context["task"], context, template_ext=self.template_ext).render_fields(self)

    def __call__(self, context: Context) -> None:
        # One notifier often serves many tasks, so its templates must survive.
        notifier, context = copy.copy(self), copy.copy(context)
        context.update({name: getattr(self, name) for name in self.template_fields})
        notifier.render_template_fields(context)
        notifier.notify(context)


class BaseOperatorLink:
    """Operators may declare links. The UI does not show them."""

    operators: Sequence[type] = ()
