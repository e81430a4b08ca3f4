"""Operators that call a Python function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from types import GeneratorType
from typing import Any, Literal, TypedDict, Unpack

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.context.callables import (
    determine_kwargs,
    finish_call,
    is_async_callable,
    yields,
)
from orchestrator.authoring.logs import display_text
from orchestrator.authoring.tasks.arguments import removed_in_3
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.wording import number_of, shortened
from orchestrator.operators.branching import BaseBranchOperator, SkipMixin, result_of_skipping

_LONGEST_WHOLE_VALUE = 300
_START_OF_VALUE = 60


class _OldKeywords(OperatorKeywords, total=False):
    provide_context: bool


class PythonKeywords(TypedDict, total=False):
    """The optional arguments that `PythonOperator` adds, as type checkers see them."""

    op_args: Collection[Any] | None
    op_kwargs: Mapping[str, Any] | None
    templates_dict: dict[str, Any] | None
    templates_exts: Sequence[str] | None
    show_return_value_in_logs: bool
    provide_context: bool


class PythonOperatorKeywords(OperatorKeywords, PythonKeywords):
    """All those of `PythonOperator` but its function."""


class PythonOperator(BaseOperator):
    """Calls a function, with the parts of the context that it names."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")
    BLUE = ui_color = "#ffefeb"
    _context: Any = None

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        templates_exts: Sequence[str] | None = None,
        show_return_value_in_logs: bool = True,
        **kwargs: Unpack[_OldKeywords],
    ) -> None:
        if "provide_context" in kwargs:
            if current.dialect() is Dialect.AIRFLOW_3:
                raise TypeError(removed_in_3("provide_context", "leave it out"))
            del kwargs["provide_context"]
        if not callable(python_callable):
            raise TypeError(
                f"python_callable must be a function, not {python_callable!r:.60}. "
                "Give its name, without parentheses."
            )
        super().__init__(**kwargs)  # type: ignore[misc]  # provide_context is gone
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}
        self.templates_dict = templates_dict
        self.show_return_value_in_logs = show_return_value_in_logs
        if templates_exts:
            self.template_ext = templates_exts

    @classmethod
    def argument_names(cls) -> set[str]:
        return super().argument_names() | {"provide_context"}

    def _prepare_call(self, context: Any) -> None:
        self._context = context = {} if context is None else context
        context.update({"templates_dict": self.templates_dict, **self.op_kwargs})
        self.op_kwargs = self.determine_kwargs(context)

    def execute(self, context: Any) -> Any:
        self._prepare_call(context)
        result = self.execute_callable()
        if result is not None and self.show_return_value_in_logs:
            self.log.info("Returned %s", _in_brief(result))
        return result

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        return determine_kwargs(self.python_callable, self.op_args, context)

    def execute_callable(self) -> Any:
        result = self.python_callable(*self.op_args, **self.op_kwargs)
        if isinstance(result, GeneratorType) and not yields(self.python_callable):
            return result  # running it would drop its items, and XCom says that it cannot take it
        return finish_call(result, self._context)

    @overridable_property
    def is_async(self) -> bool:
        return is_async_callable(self.python_callable)

    async def aexecute(self, context: Any) -> Any:
        """Do what `execute` does, for a caller that has an event loop running."""
        self._prepare_call(context)
        return await self.aexecute_callable()

    async def aexecute_callable(self) -> Any:
        return await self.python_callable(*self.op_args, **self.op_kwargs)


class BranchPythonOperator(BaseBranchOperator, PythonOperator):
    """Follows the task or tasks whose ids a function returns."""

    def execute(self, context: Any) -> Any:
        if current.dialect() is Dialect.AIRFLOW_2:  # there `choose_branch` may be the user's
            return self.do_branch(context, PythonOperator.execute(self, context))
        return super().execute(context)

    def choose_branch(self, context: Any) -> Any:
        return PythonOperator.execute(self, context)


class _ShortCircuitKeywords(PythonOperatorKeywords):
    python_callable: Callable[..., Any]


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """Skips what follows, apart from teardowns, if a function's result is false."""

    ignore_downstream_trigger_rules = True

    def __init__(
        self,
        *,
        ignore_downstream_trigger_rules: bool = True,
        **kwargs: Unpack[_ShortCircuitKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    @property
    def skips(self) -> Literal["children", "descendants"]:  # type: ignore[override]
        return "descendants" if self.ignore_downstream_trigger_rules else "children"

    def execute(self, context: Any) -> Any:
        condition = super().execute(context)
        if condition or not self.downstream_task_ids:
            return condition
        after = self.get_flat_relatives() if self.skips == "descendants" else self.downstream_list
        self.skip(ti=context["ti"], tasks=[task for task in after if not task.is_teardown])
        return result_of_skipping(context["ti"], condition)


def _in_brief(value: object) -> str:
    """A return value for the log. Of a long one, only its size and its start: XCom has it all."""
    if len(text := display_text(value)) <= _LONGEST_WHOLE_VALUE:
        return text
    start = shortened(current.redacted(text), _START_OF_VALUE)  # half a secret would not be masked
    if isinstance(value, str | list | tuple | set | dict):
        return (
            f"{number_of(len(value), 'character' if isinstance(value, str) else 'item')}: {start}"
        )
    return start
