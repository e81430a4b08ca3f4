"""The context of a task, with the types of the values that are used most."""

from typing import Any, Literal, overload

from pendulum import DateTime

from orchestrator.authoring.context import task_context
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.dag.dag import DAG

class Context(task_context.Context):
    """The mapping that templates, functions and callbacks get: `ds`, `ti`, `params` and so on."""

    @overload
    def __getitem__(self, name: Literal["ti", "task_instance"]) -> TaskInstance: ...
    @overload
    def __getitem__(self, name: Literal["dag"]) -> DAG: ...
    @overload
    def __getitem__(self, name: Literal["dag_run"]) -> DagRun: ...
    @overload
    def __getitem__(self, name: Literal["params"]) -> dict[str, Any]: ...
    @overload
    def __getitem__(
        self,
        name: Literal["logical_date", "execution_date", "data_interval_start", "data_interval_end"],
    ) -> DateTime: ...
    @overload
    def __getitem__(
        self,
        name: Literal[
            "run_id",
            "ds",
            "ds_nodash",
            "ts",
            "ts_nodash",
            "ts_nodash_with_tz",
            "task_instance_key_str",
        ],
    ) -> str: ...
    @overload
    def __getitem__(self, name: str) -> Any: ...

def get_current_context() -> Context:
    """The context of the task that is running."""
