"""The variants of `@task`, and their operators, under the names of Airflow's own functions."""

from importlib import import_module
from typing import Any

from orchestrator.operators.decorators.task import VARIANTS, task


def __getattr__(name: str) -> Any:
    """`bash` is the decorator, and `bash_operator` the class behind it."""
    variant = name.removesuffix("_operator")
    if variant not in (*VARIANTS, "run_if", "skip_if"):
        raise AttributeError(name)
    if variant == name:
        return getattr(task, name)
    module, _, operator = VARIANTS[variant].partition(":")
    return getattr(import_module(f"orchestrator.operators.{module}"), operator)
