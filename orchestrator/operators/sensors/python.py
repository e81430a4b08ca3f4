"""PythonSensor and `@task.sensor`: waiting until a function returns true."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Unpack

from orchestrator.authoring.context.callables import call_with_context
from orchestrator.authoring.current import Context
from orchestrator.operators.python.decorated import DecoratedOperator
from orchestrator.operators.sensors.base import BaseSensorKeywords, BaseSensorOperator


class PythonSensor(BaseSensorOperator):
    """Waits until a function returns a true value."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        **kwargs: Unpack[BaseSensorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise TypeError(f"python_callable must be a function, not {python_callable!r}.")
        self.python_callable = python_callable
        self.op_args = () if op_args is None else op_args
        self.op_kwargs = {} if op_kwargs is None else op_kwargs
        self.templates_dict = templates_dict

    def poke(self, context: Context) -> Any:
        context = {} if context is None else context
        context["templates_dict"] = self.templates_dict
        return call_with_context(self.python_callable, self.op_args, self.op_kwargs, context)


class SensorTask(DecoratedOperator, PythonSensor):
    """The operator behind `@task.sensor`."""

    custom_operator_name = "@task.sensor"
    _has_one_output = True
    template_fields: Sequence[str] = PythonSensor.template_fields
