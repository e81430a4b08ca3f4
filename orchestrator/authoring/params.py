"""Params: a DAG's inputs, each with a default and a JSON Schema, and their values in a task."""

from __future__ import annotations

import copy
import json
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from enum import Enum
from typing import Any, Protocol

from orchestrator.authoring import current
from orchestrator.authoring.config import airflow_conf
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowException, ParamValidationError
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.templates.rendering import Resolvable
from orchestrator.core.spec.dag import Dialect, ParamSpec
from orchestrator.core.spec.params import schema_violation, with_whole_numbers


class _NoValue(Enum):
    """Marks a param without a value. It is an enum, so that a copy of it is still itself."""

    NO_VALUE = "no value"


_NO_VALUE: Any = _NoValue.NO_VALUE


class Param:
    """One param: its default, its description, and the schema that its value must fit."""

    def __init__(
        self,
        default: Any = _NO_VALUE,
        description: str | None = None,
        source: str | None = None,
        **schema: Any,
    ) -> None:
        _require_json(default)
        self.value = default
        self.description = description
        self.source = source
        self.schema: dict[str, Any] = schema.get("schema", schema)

    @property
    def has_value(self) -> bool:
        return self.value is not _NO_VALUE and self.value is not None

    def resolve(self, value: Any = _NO_VALUE, suppress_exception: bool = False) -> Any:
        """Check the value and return it. One that is given replaces the default."""
        _require_json(value)
        value = self.value if value is _NO_VALUE else value
        fault = "it has no value" if value is _NO_VALUE else schema_violation(value, self.schema)
        if fault is None:
            self.value = value
            return value
        if suppress_exception:
            return None
        raise ParamValidationError(fault)

    def dump(self) -> dict[str, Any]:
        value = self.value if self.has_value else None
        return {"value": value, "description": self.description, "schema": self.schema}

    def to_spec(self) -> ParamSpec:
        has_default = self.value is not _NO_VALUE
        default = _as_json(self.value) if has_default else None
        return ParamSpec(has_default, default, _as_json(self.schema), self.description)


class ParamsDict(MutableMapping[str, Any]):
    """The params of a DAG or a task, by name.

    Indexing gives a checked value; `items()` and `values()` give the Params, as in Airflow.
    """

    def __init__(
        self, dict_obj: Mapping[str, Any] | None = None, suppress_exception: bool = False
    ) -> None:
        self._params = {name: _own_param(value) for name, value in (dict_obj or {}).items()}
        self.suppress_exception = suppress_exception

    def __getitem__(self, name: str) -> Any:
        return self._resolve(name, _NO_VALUE)

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(value, Param) or name not in self._params:
            self._params[name] = _own_param(value)
        else:
            self._resolve(name, value)

    def __delitem__(self, name: str) -> None:
        del self._params[name]

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __eq__(self, other: object) -> bool:
        return self.dump() == (other.dump() if isinstance(other, ParamsDict) else other)

    def __repr__(self) -> str:
        return repr(self.dump())

    def __copy__(self) -> ParamsDict:
        return ParamsDict(self, self.suppress_exception)

    def items(self) -> ItemsView[str, Any]:
        return self._params.items()

    def values(self) -> ValuesView[Any]:
        return self._params.values()

    def update(self, other: Any = (), /, **more: Any) -> None:
        super().update(other.items() if isinstance(other, ParamsDict) else other, **more)

    def get_param(self, name: str) -> Param:
        return self._params[name]

    def dump(self) -> dict[str, Any]:
        """The values, with None for any that is missing or not valid."""
        return {name: param.resolve(suppress_exception=True) for name, param in self.items()}

    def validate(self) -> dict[str, Any]:
        return {name: self[name] for name in self}

    def to_specs(self) -> dict[str, ParamSpec]:
        return {name: param.to_spec() for name, param in self.items()}

    def _resolve(self, name: str, value: Any) -> Any:
        try:
            return self._params[name].resolve(value, self.suppress_exception)
        except ParamValidationError as error:
            raise ParamValidationError(f"The param {name!r} is not valid: {error}") from None


def merged_params(*layers: Mapping[str, Any] | None) -> ParamsDict:
    """Merge dicts of params. The later ones win."""
    merged: dict[str, Any] = {}
    for layer in filter(None, layers):
        if not isinstance(layer, Mapping):
            raise TypeError(f"params must be a dict, not {type(layer).__name__}.")
        merged.update(layer.items())
    return ParamsDict(merged)


def _own_param(value: Any) -> Param:
    """Copy a Param or wrap a plain value, so that setting it here leaves the original alone."""
    return copy.copy(value) if isinstance(value, Param) else Param(value)


def _require_json(value: Any) -> None:
    if current.dialect() is Dialect.AIRFLOW_3 and value is not _NO_VALUE:
        try:
            json.dumps(value)
        except (TypeError, ValueError) as error:
            raise ParamValidationError(f"A param must be JSON: {error}.") from None


def _as_json(value: Any) -> Any:
    """A value as the cluster sees it. Airflow 2 takes any object as a param, which becomes text."""
    return json.loads(json.dumps(value, default=str, skipkeys=True), parse_constant=str)


class HasParams(Protocol):
    """A DAG or a task. A task's `_params` are its own, and its `params` include the DAG's."""

    @property
    def params(self) -> Any: ...

    @property
    def _params(self) -> Mapping[str, Any] | None: ...


class DagParam(Resolvable):
    """A param as an argument of a task, such as an argument of a `@dag` function."""

    def __init__(self, current_dag: HasParams, name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET:
            current_dag.params[name] = default
        self.name = name

    def resolve(self, context: Context) -> Any:
        params = params_for(context["ti"].task, context["ti"].dag_run.conf)
        if self.name not in params:
            raise AirflowException(f"The param {self.name!r} has no value. Give it in the conf.")
        return params[self.name]

    def __repr__(self) -> str:
        return f"DagParam({self.name!r})"


def params_for(task: HasParams, conf: Mapping[str, Any]) -> dict[str, Any]:
    """The params that a task sees: the run's conf, over the task's own, over the DAG's.

    The DAG's params were checked when the run began, so only the task's own are checked here.
    """
    if conf and not airflow_conf.conf.getboolean("core", "dag_run_conf_overrides_params"):
        conf = {}
    declared = ParamsDict(task.params)
    values = {}
    for name, param in declared.items():
        if name in (task._params or ()):
            if name in conf:
                declared[name] = conf[name]
            values[name] = declared[name]
        else:
            values[name] = copy.deepcopy(param.dump()["value"])
    values.update(conf)
    for name, param in declared.items():
        values[name] = with_whole_numbers(values[name], param.schema)
    return values
