"""Rendering tasks' templates for a run that took place in Airflow, to compare the two.

No task is executed, and nothing is stored.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from types import FrameType
from typing import Any, TypeVar

from orchestrator.authoring import current
from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_context import Context
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.mapped_operator import MappedOperator
from orchestrator.core import limits
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.records import TaskInfo
from orchestrator.protocol import questions
from orchestrator.protocol.inquiries import Render, RenderedField, Rendering
from orchestrator.protocol.jobs import Source
from orchestrator.protocol.notices import Notice, TimeLimit
from orchestrator.protocol.questions import Question, Supervisor
from orchestrator.runtime.tracebacks import one_line

T = TypeVar("T")

_ANSWERED = (
    *(questions.GetVariable, questions.GetConnection, questions.ListVariableKeys),
    *(questions.Mask, questions.Redact, questions.ListSecrets),
)
_CLOCKS_AND_CHANCE = frozenset({"now", "utcnow", "today", "urandom", "random", "getrandbits"})
_CLOCKS_OF_TIME = frozenset({"time", "time_ns", "localtime", "gmtime"})
_LONGEST_TEXT = 2 * limits.RENDERED_FIELD_CHARS


class _NeedsHistory(BaseException):
    """A template reads XComs or other runs. A macro's `except Exception` lets it through."""


class _SettingsOnly:
    """A supervisor that hands out Variables and connections, and nothing that is Airflow's yet."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def ask(self, question: Question[T]) -> T:
        if type(question) not in _ANSWERED:
            raise _NeedsHistory
        profile = sys.getprofile()
        sys.setprofile(None)  # our own looks at the clock are not the template's
        try:
            return self._supervisor.ask(question)
        finally:
            sys.setprofile(profile)

    def tell(self, notice: Notice) -> None:
        pass


def render(inquiry: Render, dag: DAG, source: Source) -> Rendering:
    """Render each field by itself, so that one which cannot be compared spoils no other."""
    supervisor = current.supervisor()
    supervisor.tell(TimeLimit(limits.RENDERING_SECONDS, "its templates took too long"))
    with current.using(supervisor=_SettingsOnly(supervisor)):
        run = inquiry.run and DagRun.from_info(inquiry.run, dag)  # which keeps that supervisor
        fields = tuple(
            _render_field(info, run, name)
            for info in inquiry.tasks
            if run
            and (task := dag.task_dict.get(info.task_id))
            and not task.overwrite_rtif_after_execution
            for name in task.operator_class.template_fields
        )
    return Rendering(fields, source.root, xcom_backends.is_custom())


def _render_field(info: TaskInfo, run: DagRun, name: str) -> RenderedField:
    ti = TaskInstance.from_info(info, run)
    ti.task = ti.task.prepare_for_execution()
    ti.log_url = MASK  # which is taken to match anything
    ti._context = context = Context.of(ti)
    try:
        with current.using(context=context):
            ti.task = task = prepared(ti.task, context)
            vars(task)["template_fields"] = (name,)
            with _watching_for_chance() as calls:
                task.render_template_fields(context)
            value = getattr(task, name)
            shown = RenderedField(
                info.task_id,
                name,
                _as_json(value),
                current.redacted(str(value))[:_LONGEST_TEXT],
                _is_plain(value),
                "it reads the clock or draws by chance" if calls else None,
            )
    except _NeedsHistory:
        return RenderedField(info.task_id, name, varies="it reads XComs or earlier runs")
    except Exception as error:
        return RenderedField(info.task_id, name, error=current.redacted(one_line(error)))
    if len(shown.text) < _LONGEST_TEXT:
        return shown
    return RenderedField(info.task_id, name, varies="it is too long for Airflow to keep")


def prepared(task: BaseOperator, context: Context) -> BaseOperator:
    """Do to a task what an attempt does before it renders the fields."""
    if isinstance(task, MappedOperator):
        task = task.unmap(context)
    task.params = context.original_value("params")
    if type(task).prepare_template is not BaseOperator.prepare_template:
        task.resolve_template_files()
        task.prepare_template()
    return task


@contextmanager
def _watching_for_chance() -> Iterator[list[str]]:
    """Collect the calls that give another result each time."""
    calls: list[str] = []

    def profile(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            name, is_of_time = function.__name__, function.__module__ == "time"
            is_ours = frame.f_globals.get("__name__") == "logging"
            if name in (_CLOCKS_OF_TIME if is_of_time else _CLOCKS_AND_CHANCE) and not is_ours:
                calls.append(name)
        # Jinja calls a built-in on the template's behalf, in a way that raises no `c_call`.
        elif event == "call" and frame.f_code.co_name == "is_safe_callable":
            name = getattr(frame.f_locals.get("obj"), "__name__", "")
            if name in _CLOCKS_AND_CHANCE or name == "time_ns":
                calls.append(name)

    sys.setprofile(profile)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {current.redacted(str(key)): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if value is None or type(value) in (bool, int, float):
        return value if current.redacted(text := str(value)) == text else MASK
    return current.redacted(str(value))


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | date | timedelta)
