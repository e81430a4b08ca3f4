"""BaseNotifier: a callback that has template fields."""

import copy
from collections.abc import Generator, Sequence
from typing import Any, Self

from orchestrator.authoring.current import Context
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.authoring.templates.rendering import Templated, build_environment

_OF_SLA_MISS = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")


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

    async def async_notify(self, context: Context) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no async_notify() method.")

    def get_template_env(self, dag: Any = None) -> Any:
        dag = dag or self._dag
        return dag._environment(False) if dag else build_environment(None, False)

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        self._dag = context.get("dag")
        super().render_template_fields(context, jinja_env)

    def __call__(self, *given: Any) -> None:
        """Render the fields and notify, given a context or an `sla_miss_callback`'s arguments."""
        named: Any = dict(zip(_OF_SLA_MISS, given, strict=False))
        notifier, context = self._rendered(given[0] if len(given) == 1 else named)
        notifier.notify(context)

    def __await__(self) -> Generator[Any, None, None]:
        notifier, context = self._rendered(self.context)
        return notifier.async_notify(context).__await__()

    def _rendered(self, given: Context) -> tuple[Self, Context]:
        # One notifier often serves many tasks, so its templates must survive.
        notifier, context = copy.copy(self), copy.copy(given)
        context.update({name: getattr(self, name) for name in self.template_fields})
        notifier.render_template_fields(context)
        return notifier, context
