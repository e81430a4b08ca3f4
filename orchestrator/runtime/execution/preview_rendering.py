"""Rendering every template of a file's DAGs as text, for a preview to compare. No task is run."""

import json
import random
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from orchestrator.authoring import current
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_context import Context
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.mapped_operator import MappedOperator
from orchestrator.authoring.templates.rendering import template_fields_of
from orchestrator.core import limits
from orchestrator.core.connections import placeholders
from orchestrator.core.previews.renderings import Field, Place
from orchestrator.core.records import RETURN_KEY, UNMAPPED, RunInfo, TaskInfo
from orchestrator.core.states import TaskState
from orchestrator.protocol import questions
from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import Question, Supervisor
from orchestrator.runtime.execution.trial_rendering import prepared
from orchestrator.runtime.tracebacks import one_line

T = TypeVar("T")

_LONGEST_TEXT = 200_000
_DEEPEST = 20
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_ANSWERED_WITH_NOTHING = (questions.FindAssetEvents, questions.GetState)
_TRIGGERING_EVENTS = re.compile(r"triggering_\w+_events")  # a run that is made up asks for none
_NO_ITEM = re.compile(r"sequence was empty|has no element|'None' has no attribute")  # says Jinja


class _XCom(str):
    """The placeholder of an XCom, of which a template can take any key or item."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> str:
        return str(self)[key] if isinstance(key, slice) else _XCom(f"{str(self)[:-1]}[{key!r}]>")

    def __getattr__(self, name: str) -> str:
        if name.startswith("_") or name == "template_fields":
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        yield self[0]

    def get(self, key: Any, default: Any = None) -> str:
        return self[key]


class _PreviewedInstance(TaskInstance):
    def xcom_pull(self, *args: Any, **options: Any) -> Any:
        pulled = super().xcom_pull(*args, **options)
        return list(map(_XCom, pulled)) if isinstance(pulled, list) else _XCom(pulled)


class _WithOneItem:
    """A supervisor by which every task that others are mapped over has returned one item."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.has_stood_in = False  # for a real value, since this was last reset

    def ask(self, question: Question[T]) -> T:
        answer = self._answer(question)
        if isinstance(question, _ANSWERED_WITH_NOTHING) or placeholders.is_placeholder(str(answer)):
            self.has_stood_in = True
        return answer

    def _answer(self, question: Question[T]) -> T:
        if isinstance(question, questions.CountItems):
            return cast(T, 1)
        if isinstance(question, questions.PullItem):
            return cast(
                T, json.dumps(_XCom(placeholders.for_xcom(question.task_id, RETURN_KEY))[0])
            )
        return self._supervisor.ask(question)

    def tell(self, notice: Notice) -> None:
        pass


def render(dag: DAG, info: RunInfo) -> list[tuple[Place, Field]]:
    """Render the fields of all tasks for one run, and return those that hold anything."""
    found = []
    supervisor = _WithOneItem(current.supervisor())
    with current.using(supervisor=supervisor):
        run = DagRun.from_info(info, dag)  # which keeps that supervisor
        for task in dag.tasks:
            for index in _indexes(task):
                fields = _render_instance(task, index, run, supervisor)
                found += [
                    (Place(task.task_id, index, name), field)
                    for name, field in fields.items()
                    if field.text or field.error
                ]
    return found


def _indexes(task: BaseOperator) -> Sequence[int]:
    if (mapped_by := task._mapped_by()) and mapped_by._expansion:
        return range(min(mapped_by._expansion.count(), limits.PREVIEWED_INSTANCES))
    return (UNMAPPED,)


def _render_instance(
    task: BaseOperator, index: int, run: DagRun, supervisor: _WithOneItem
) -> dict[str, Field]:
    names = tuple(
        task.operator_class.template_fields
        if isinstance(task, MappedOperator)
        else task.template_fields
    )
    if not names:
        return {}
    templates = _templates(task, index, run, names)
    with suppress(Exception):
        texts = _rendered(task, index, run, names)
        return {
            n: Field(texts[n], None if texts[n] == templates[n] else templates[n]) for n in names
        }
    # One by one, so that a field which fails spoils no other.
    fields = {}
    for name in names:
        supervisor.has_stood_in = placeholders.is_placeholder(str(run.conf))
        try:
            fields[name] = Field(_rendered(task, index, run, (name,))[name], templates[name])
        except Exception as error:
            lacks_values = supervisor.has_stood_in or _TRIGGERING_EVENTS.search(templates[name])
            if lacks_values and _is_about_a_value(error):
                fields[name] = Field(templates[name], needs_real_values=True)
            else:
                fields[name] = Field(templates[name], error=one_line(error)[: limits.REASON_CHARS])
    # If none works, the task itself cannot be built, which only one of them need say.
    if len(names) > 1 and all(field.error for field in fields.values()):
        return {name: field for name, field in fields.items() if field.text or name == names[0]}
    return fields


def _is_about_a_value(error: Exception) -> bool:
    """Whether another value might have rendered, which no misspelt name or missing file would."""
    is_unfit = isinstance(error, TypeError | ValueError | IndexError | ArithmeticError)
    return is_unfit or _NO_ITEM.search(str(error)) is not None


def _instance(task: BaseOperator, index: int, run: DagRun) -> TaskInstance:
    info = TaskInfo(
        task_id=task.task_id,
        map_index=index,
        state=TaskState.RUNNING,
        tries=1,
        max_tries=task.retries,
        started_at=run.run_after,
    )
    ti = _PreviewedInstance.from_info(info, run)
    ti.task = task.prepare_for_execution()
    ti._context = Context.of(ti)
    return ti


def _rendered(task: BaseOperator, index: int, run: DagRun, names: Sequence[str]) -> dict[str, str]:
    ti = _instance(task, index, run)
    context = cast(Context, ti._context)
    random.seed(0)
    with current.using(context=context):
        ti.task = task = prepared(ti.task, context)
        vars(task)["template_fields"] = names
        task.render_template_fields(context)
    return {name: _text(getattr(task, name)) for name in names}


def _templates(task: BaseOperator, index: int, run: DagRun, names: Sequence[str]) -> dict[str, str]:
    """The fields before they are rendered, with the text of the template files that they name."""
    ti = _instance(task, index, run)
    with suppress(Exception), current.using(context=ti._context):
        if isinstance(task, MappedOperator):
            ti.task = task.unmap(cast(Context, ti._context))
        ti.task.resolve_template_files()
    given = ti.task.partial_kwargs if isinstance(ti.task, MappedOperator) else vars(ti.task)
    return {name: _text(given.get(name)) for name in names}


def _text(value: Any) -> str:
    """Write a value so that a diff of lines shows well what has changed in it."""
    plain = _plain(value, _DEEPEST)
    text = "" if plain in (None, [], {}) else "\n".join(_lines(plain))
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}\n(and more, with the checksum {zlib.crc32(text.encode()):08x})"


def _plain(value: Any, depth: int) -> Any:
    """Turn a value into lists, dicts and text that are the same in every process."""
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str) or depth == 0:
        return str(value) if depth else "…"
    if fields := template_fields_of(value):
        value = {name: getattr(value, name, None) for name in fields}
    if isinstance(value, Mapping):
        return {str(key): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    return _ADDRESS.sub("", str(value))


def _lines(value: Any) -> Iterator[str]:
    """Lay a plain value out much as YAML does, with a text of many lines left as it is."""
    if isinstance(value, str):
        yield from value.split("\n")
    elif not (value and isinstance(value, dict | list)):
        yield json.dumps(value)
    elif isinstance(value, list):
        for first, *rest in map(_lines, value):
            yield f"• {first}"
            yield from (f"  {line}" for line in rest)
    else:
        for key, item in value.items():
            lines = list(_lines(item))
            is_nested = len(lines) > 1 or (item and isinstance(item, dict | list))
            yield f"{key}:" if is_nested else f"{key}: {lines[0]}"
            yield from (f"  {line}" for line in lines if is_nested)
