"""Filling in an operator's template fields: Jinja in text, and results of other tasks."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import jinja2
from jinja2.nativetypes import NativeEnvironment, NativeTemplate, native_concat
from jinja2.sandbox import SandboxedEnvironment

from orchestrator.authoring import current
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.templates.macros import FILTERS
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.dag import Dialect

_DATES = frozenset({"logical_date", "data_interval_start", "data_interval_end", *FILTERS})

PLAIN_TYPES = frozenset({type(None), bool, int, float, bytes})


# To a type checker, a value that is not known yet fits wherever its real value would.
if TYPE_CHECKING:
    _OfAnyType: TypeAlias = Any
else:
    _OfAnyType = object


class Resolvable(_OfAnyType):  # type: ignore[misc]
    """An argument whose value is known only when the task runs. That value is not rendered."""

    def inputs(self) -> Sequence[Any]:
        """The results of tasks that it is made from, which its user must wait for."""
        return ()

    def resolve(self, context: Context) -> Any:
        raise NotImplementedError


class literal(Resolvable):
    """A value to pass as it is, though it looks like a template or a template file's name."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: Context) -> Any:
        return self.value


class TemplatedValue:
    """An immutable value whose text may hold a template, as a path's may."""

    def rendered(self, render: Callable[[str], Any]) -> Any:
        raise NotImplementedError


class TemplateError(AirflowException):
    """A field could not be rendered. The message names it."""


class UndefinedError(TemplateError, jinja2.UndefinedError):
    """A template uses an undefined name. It is also Jinja's error, which DAG code may catch."""


class _Environment(SandboxedEnvironment):
    """Jinja's sandbox, relaxed as in Airflow to allow attributes that start with an underscore."""

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return not jinja2.sandbox.is_internal_attribute(obj, attr)


class _NativeEnvironment(_Environment, NativeEnvironment):
    """The environment in which templates give Python objects instead of text."""

    template_class = NativeTemplate


class TemplateOptions(Protocol):
    """The arguments of a DAG that set up Jinja."""

    template_searchpath: list[str] | None
    template_undefined: type[jinja2.Undefined]
    jinja_environment_kwargs: Mapping[str, Any] | None
    user_defined_macros: Mapping[str, Any] | None
    user_defined_filters: Mapping[str, Any] | None

    @property
    def folder(self) -> str: ...


def build_environment(dag: TemplateOptions | None, native: bool) -> jinja2.Environment:
    options: dict[str, Any] = {"undefined": jinja2.StrictUndefined, "extensions": ["jinja2.ext.do"]}
    if dag:
        folders = [dag.folder, *(dag.template_searchpath or ())]
        # Editors on Windows put a BOM first, which Bash or a database would read as code.
        options["loader"] = jinja2.FileSystemLoader(folders, encoding="utf-8-sig")
        options["undefined"] = dag.template_undefined
        options.update(dag.jinja_environment_kwargs or {})
    environment = (_NativeEnvironment if native else _Environment)(**options)
    environment.filters.update(FILTERS)
    if dag:
        environment.globals.update(dag.user_defined_macros or {})
        environment.filters.update(dag.user_defined_filters or {})
    return environment


def renders_native_objects(task: Any) -> bool:
    """Whether the templates of an operator or a notifier give Python objects instead of text."""
    if task.render_template_as_native_obj is not None:
        return bool(task.render_template_as_native_obj)
    return bool(task._dag and task._dag.render_template_as_native_obj)


def _is_set(value: object) -> bool:
    """Whether a field has a value. Some types, such as a DataFrame, refuse a test for truth."""
    return bool(value) if isinstance(value, str | list | tuple | dict | None) else True


def _resolves_itself(value: object) -> bool:
    """Whether the object has a `resolve(context)`, which Airflow 3 calls on any object.

    A path's `resolve` is another thing.
    """
    method = getattr(type(value), "resolve", None)
    if current.dialect() is Dialect.AIRFLOW_2 or not inspect.isfunction(method):
        return False
    return list(inspect.signature(method).parameters)[1:2] in (["context"], ["ctx"])


def template_fields_of(value: object) -> Iterable[str]:
    return () if isinstance(value, type) else getattr(value, "template_fields", ())


class Templated:
    """The rendering methods of operators and notifiers, which providers call and override."""

    def render_template(
        self, content: Any, context: Context, jinja_env: Any = None, seen_oids: Any = None
    ) -> Any:
        return Renderer(self, context, jinja_env).render(content)

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        Renderer(self, context, jinja_env).render_fields(self)

    def _do_render_template_fields(
        self, parent: Any, template_fields: Any, context: Context, jinja_env: Any, seen_oids: Any
    ) -> None:
        for name in template_fields:
            if value := getattr(parent, name):
                if callable(value):
                    value = Renderer(self, context, jinja_env).call(value)
                else:
                    value = self.render_template(value, context, jinja_env)
                setattr(parent, name, value)

    def _render_nested_template_fields(
        self, content: Any, context: Context, jinja_env: Any, seen_oids: Any
    ) -> None:
        """Let a subclass render an object that has no `template_fields`, but has templates."""


class Renderer:
    """Renders the fields of one task with one context, down through lists, dicts and objects."""

    def __init__(
        self,
        task: Any,
        context: Context,
        environment: jinja2.Environment | None = None,
        template_ext: Iterable[str] | None = None,
    ) -> None:
        self._extensions = tuple(task.template_ext if template_ext is None else template_ext)
        self._task = task
        self._context = context
        self._environment = environment
        # By id, the values that are final, and the objects whose fields are rendered already.
        self._done: dict[int, object] = dict(getattr(task, "_final_values", ()))

    def render_fields(self, holder: object) -> None:
        self._done[id(holder)] = holder
        for name in template_fields_of(holder):
            if not hasattr(holder, name):
                raise TemplateError(
                    f"{type(holder).__name__} lists {name!r} in template_fields, "
                    f"but has no such attribute.{did_you_mean(name, vars(holder))}"
                )
            value = getattr(holder, name)
            try:
                rendered = self._render_field(holder, value)
            except jinja2.TemplateError as error:
                kind = UndefinedError if isinstance(error, jinja2.UndefinedError) else TemplateError
                raise kind(f"Cannot render {name}: {self._explain(error)}") from None
            if rendered is not value:
                setattr(holder, name, rendered)

    def _render_field(self, holder: Any, value: Any) -> Any:
        if callable(value):
            return self.call(value)
        task = self._task
        is_overridden = type(task).render_template is not Templated.render_template
        if is_overridden and holder is task and _is_set(value):
            environment = self._environment or task.get_template_env()
            return task.render_template(value, self._context, environment, set())
        return self.render(value)

    def call(self, function: Callable[..., Any]) -> Any:
        """Call a field that is a function. What it returns is the value, and is not rendered."""
        environment = self._environment or self._task.get_template_env()
        return function(context=self._context, jinja_env=environment)

    def render(self, value: Any) -> Any:
        if type(value) in PLAIN_TYPES or id(value) in self._done:
            return value
        if isinstance(value, str):
            return self._render_text(str(value))  # as Jinja reads an enum's member
        if isinstance(value, Resolvable):
            return value.resolve(self._context)
        if isinstance(value, dict):
            return {key: self.render(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.render(item) for item in value]
        if isinstance(value, tuple):
            items = map(self.render, value)
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if isinstance(value, set):
            return {self.render(item) for item in value}
        if isinstance(value, TemplatedValue):
            return value.rendered(lambda text: self._render_text(text, may_be_file=False))
        if _resolves_itself(value):
            return value.resolve(self._context)
        if template_fields_of(value):
            self.render_fields(value)
        else:
            self._done[id(value)] = value
            self._task._render_nested_template_fields(
                value, self._context, self._environment, set()
            )
        return value

    def _render_text(self, text: str, may_be_file: bool = True) -> Any:
        is_file = may_be_file and text.endswith(self._extensions)
        if not is_file and "{" not in text and "\r" not in text and self._has_usual_syntax():
            plain = text.removesuffix("\n")  # all that Jinja would do
            return (
                native_concat(filter(None, [plain]))
                if renders_native_objects(self._task)
                else plain
            )
        environment = self._environment or self._task.get_template_env()
        if is_file and environment.loader:
            try:
                template = environment.get_template(text)
            except UnicodeDecodeError:
                raise jinja2.TemplateError(f"{text} is not UTF-8. Save it as that.") from None
        else:
            template = environment.from_string(text)
        # `Template.render` would copy the context, and so compute every lazy value in it.
        names: Any = ChainMap(self._context, template.globals)
        parts = template.root_render_func(template.new_context(names, shared=True))
        rendered = environment.concat(parts)
        if isinstance(rendered, jinja2.StrictUndefined):
            rendered._fail_with_undefined_error()
        return rendered

    def _has_usual_syntax(self) -> bool:
        dag = self._task._dag
        return self._environment is None and not (dag and dag.jinja_environment_kwargs)

    def _explain(self, error: jinja2.TemplateError) -> str:
        if isinstance(error, jinja2.TemplateNotFound):
            folders = getattr(self._task.get_template_env().loader, "searchpath", ())
            return (
                f"there is no template file {error.name!r} in {' or '.join(folders)}. "
                "If it is no file's name, add a space at its end or wrap it in literal()."
            )
        if isinstance(error, jinja2.TemplateSyntaxError):
            return f"{error.message} (line {error.lineno} of {error.name or 'the template'})"
        message = error.message or ""
        if message.endswith("' is undefined"):
            name = message.split("'")[1]
            if name in _DATES and "dag_run" in self._context:
                return f"{message}, as this run has no logical date. Use dag_run.run_after."
            return f"{message}.{did_you_mean(name, self._context)}"
        return message
