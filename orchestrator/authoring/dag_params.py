"""The params that a task sees: the run's conf, over the task's own, over the DAG's."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from orchestrator.authoring import configuration
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.host import Context
from orchestrator.authoring.params import ParamsDict
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.templates import Resolvable
from orchestrator.core.spec.params import with_whole_numbers

if TYPE_CHECKING:
    from orchestrator.authoring.dag import DAG
    from orchestrator.authoring.operator import BaseOperator


class DagParam(Resolvable):
    """A param as an argument of a task, such as an argument of a `@dag` function."""

    def __init__(self, current_dag: DAG, name: str, default: Any = NOTSET) -> None:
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


def params_for(task: BaseOperator, conf: Mapping[str, Any]) -> dict[str, Any]:
    """The DAG's params were checked when the run began, so only the task's own are here."""
    if conf and not configuration.conf.getboolean("core", "dag_run_conf_overrides_params"):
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
