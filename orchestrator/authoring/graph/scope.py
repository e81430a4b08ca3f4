"""The `with` blocks that are open while a DAG file runs, and what the file has defined."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from orchestrator.authoring import current

if TYPE_CHECKING:
    from types import FrameType

    from orchestrator.authoring.dag.dag import DAG
    from orchestrator.authoring.graph.setup_teardown import SetupBlock
    from orchestrator.authoring.graph.task_group import TaskGroup
    from orchestrator.authoring.tasks.base_operator import BaseOperator

dags: list[DAG] = []
groups: list[TaskGroup] = []
setup_blocks: list[SetupBlock] = []
# The mapped task for which an operator is being built, if one is. That operator joins no DAG.
unmapping: list[BaseOperator] = []
# The DAG files being loaded, each with the DAGs whose `with` block has ended.
files: list[tuple[str, list[DAG]]] = []


def current_dag(group: TaskGroup | None = None) -> DAG | None:
    if group is not None:
        return group.dag
    return dags[-1] if dags else None


def current_group(dag: DAG) -> TaskGroup:
    return groups[-1] if groups and groups[-1].dag is dag else dag.task_group


def current_line() -> int | None:
    """The line of the DAG file that is running now."""
    if not files or not current.inspecting():
        return None
    path = files[-1][0]
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename != path:
        frame = frame.f_back
    return frame.f_lineno if frame else None


def current_module_file() -> str:
    """The file whose top level is running now: a DAG file, or a module that it imports."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_code.co_filename


def calling_file() -> str:
    """The nearest file on the stack that is not ours, such as a user's test."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("orchestrator."):
        frame = frame.f_back
    return frame.f_code.co_filename
