"""`@dag`, `@task` and `@task_group`, with the arguments that they pass on in `**kwargs`."""

# A task is callable too, and its overload comes first on purpose.
# mypy: disable-error-code=overload-overlap

import os
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Concatenate, Generic, Protocol, Self, TypedDict, Unpack, overload

import jinja2
from typing_extensions import ParamSpec, TypeVar

from orchestrator.airflow_compat.typed import decorators as _here
from orchestrator.authoring.dag.dag import DAG, OtherKeywords
from orchestrator.authoring.graph.task_group import TaskGroup
from orchestrator.authoring.tasks.keywords import Callbacks, TaskKeywords
from orchestrator.authoring.tasks.xcom_arg import PlainXComArg
from orchestrator.operators.python.operators import PythonKeywords
from orchestrator.operators.python.other_interpreter import OtherPythonKeywords
from orchestrator.operators.sensors.base import SensorKeywords

_P = ParamSpec("_P", default=...)  # the parameters of the user's function
_R = TypeVar("_R", default=Any)
_Options = ParamSpec("_Options", default=...)  # those of the decorator
_Task = TypeVar("_Task", bound=Task[..., Any, ...])
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")
_Function = TypeVar("_Function", covariant=True)

class _Wrapping(Protocol[_Function]):
    @property
    def function(self) -> _Function: ...

class Task(Generic[_P, _R, _Options]):
    """A function under `@task`. Calling it, or its `expand`, adds a task and gives its result."""

    __name__: str
    __wrapped__: Callable[_P, _R]
    function: Callable[_P, _R]
    operator_class: Any
    kwargs: dict[str, Any]
    is_setup: bool
    is_teardown: bool
    on_failure_fail_dagrun: bool

    # The context or `partial` may supply parameters, so a call can leave out those at the end.
    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> PlainXComArg: ...
    @overload
    def __call__(self, **kwargs: Any) -> PlainXComArg: ...
    # mypy can follow only the next three, and pyright only the three after them.
    @overload
    def __call__(
        self: _Wrapping[Callable[Concatenate[_A, ...], Any]], a: _A, /, **kwargs: Any
    ) -> PlainXComArg: ...
    @overload
    def __call__(
        self: _Wrapping[Callable[Concatenate[_A, _B, ...], Any]], a: _A, b: _B, /, **kwargs: Any
    ) -> PlainXComArg: ...
    @overload
    def __call__(
        self: _Wrapping[Callable[Concatenate[_A, _B, _C, ...], Any]],
        a: _A,
        b: _B,
        c: _C,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> PlainXComArg: ...
    @overload
    def __call__(
        self: Task[Concatenate[_A, ...], Any, ...], a: _A, /, **kwargs: Any
    ) -> PlainXComArg: ...
    @overload
    def __call__(
        self: Task[Concatenate[_A, _B, ...], Any, ...], a: _A, b: _B, /, **kwargs: Any
    ) -> PlainXComArg: ...
    @overload
    def __call__(
        self: Task[Concatenate[_A, _B, _C, ...], Any, ...],
        a: _A,
        b: _B,
        c: _C,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> PlainXComArg: ...
    def override(self, *args: _Options.args, **kwargs: _Options.kwargs) -> Self:
        """Return a copy with other arguments for the decorator, such as another `task_id`."""

    # In each pair, the first gives an editor the names, and the second takes any part of them.
    @overload
    def partial(self, *args: _P.args, **kwargs: _P.kwargs) -> Self:
        """Give the arguments that all mapped tasks share."""

    @overload
    def partial(self, **shared: Any) -> Self: ...
    @overload
    def expand(self, *args: _P.args, **kwargs: _P.kwargs) -> PlainXComArg:
        """Add a task for each combination of the items of these lists."""

    @overload
    def expand(self, **mapped: Any) -> PlainXComArg: ...
    def expand_kwargs(
        self, kwargs: Iterable[Mapping[str, Any]], *, strict: bool = True
    ) -> PlainXComArg:
        """Add a task for each dict of arguments."""

class TaskDecorator(Generic[_Options]):
    """A variant of `@task` that has been given its arguments."""

    def __call__(self, python_callable: Callable[_P, _R], /) -> Task[_P, _R, _Options]: ...

class _Variant(Generic[_Options]):
    @overload
    def __call__(
        self, python_callable: Callable[_P, _R], *args: _Options.args, **kwargs: _Options.kwargs
    ) -> Task[_P, _R, _Options]: ...
    @overload
    def __call__(
        self, *args: _Options.args, **kwargs: _Options.kwargs
    ) -> TaskDecorator[_Options]: ...

def _variant(options: Callable[_Options, None]) -> _Variant[_Options]: ...

class _Decorated(TaskKeywords, total=False):
    task_id: str | None
    op_kwargs: Mapping[str, Any] | None
    on_failure_fail_dagrun: bool

class _Python(_Decorated, PythonKeywords): ...
class _OtherPython(_Python, OtherPythonKeywords): ...
class _Sensor(_Decorated, SensorKeywords): ...

@_variant
def python(**kwargs: Unpack[_Python]) -> None: ...
@_variant
def short_circuit(
    *, ignore_downstream_trigger_rules: bool = True, **kwargs: Unpack[_Python]
) -> None: ...
@_variant
def bash(
    *,
    env: Mapping[str, str] | None = None,
    append_env: bool = False,
    output_encoding: str = "utf-8",
    skip_on_exit_code: int | Container[int] | None = 99,
    skip_exit_code: int | None = None,
    cwd: str | os.PathLike[str] | None = None,
    output_processor: Callable[[str], Any] | None = None,
    **kwargs: Unpack[_Decorated],
) -> None: ...
@_variant
def sensor(*, templates_dict: dict[str, Any] | None = None, **kwargs: Unpack[_Sensor]) -> None: ...
@_variant
def virtualenv(
    *,
    requirements: str | Iterable[str] | None = None,
    python_version: str | None = None,
    system_site_packages: bool = True,
    pip_install_options: str | Iterable[str] | None = None,
    index_urls: str | Iterable[str] | None = None,
    index_urls_from_connection_ids: str | Iterable[str] | None = None,
    venv_cache_path: str | os.PathLike[str] | None = None,
    **kwargs: Unpack[_OtherPython],
) -> None: ...
@_variant
def external_python(
    *, python: str = ..., expect_pendulum: bool = False, **kwargs: Unpack[_OtherPython]
) -> None: ...

branch = branch_python = python
branch_virtualenv = virtualenv
branch_external_python = external_python

def run_if(
    condition: Callable[[Any], Any], skip_message: str | None = None
) -> Callable[[_Task], _Task]:
    """Skip the task unless the condition, which is given the context, is true."""

def skip_if(
    condition: Callable[[Any], Any], skip_message: str | None = None
) -> Callable[[_Task], _Task]:
    """Skip the task if the condition, which is given the context, is true."""

class TaskDecorators(_Variant[_Options]):
    """`@task` makes a task of a function. Its attributes are variants, such as `@task.bash`."""

    python = _here.python
    branch = _here.branch
    branch_python = _here.branch_python
    short_circuit = _here.short_circuit
    bash = _here.bash
    sensor = _here.sensor
    virtualenv = _here.virtualenv
    branch_virtualenv = _here.branch_virtualenv
    external_python = _here.external_python
    branch_external_python = _here.branch_external_python
    run_if = staticmethod(_here.run_if)
    skip_if = staticmethod(_here.skip_if)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """A provider's variant."""

def _with_variants(options: Callable[_Options, None]) -> TaskDecorators[_Options]: ...
@_with_variants
def task(**kwargs: Unpack[_Python]) -> None: ...
@overload
def setup(function: Task[_P, _R, _Options]) -> Task[_P, _R, _Options]:
    """Mark a task, or a function, as one that sets up what others need."""

@overload
def setup(function: Callable[_P, _R]) -> Task[_P, _R]: ...

class _Teardown:
    @overload
    def __call__(self, function: Task[_P, _R, _Options]) -> Task[_P, _R, _Options]: ...
    @overload
    def __call__(self, function: Callable[_P, _R]) -> Task[_P, _R]: ...

@overload
def teardown(
    function: Task[_P, _R, _Options], *, on_failure_fail_dagrun: bool = False
) -> Task[_P, _R, _Options]:
    """Mark a task, or a function, as one that tidies up after a setup."""

@overload
def teardown(
    function: Callable[_P, _R], *, on_failure_fail_dagrun: bool = False
) -> Task[_P, _R]: ...
@overload
def teardown(*, on_failure_fail_dagrun: bool = False) -> _Teardown: ...
def result(function: _Task) -> _Task:
    """Mark a task's return value as that of its run."""

class _GroupKeywords(TypedDict, total=False):
    prefix_group_id: bool
    parent_group: TaskGroup | None
    dag: DAG | None
    default_args: Mapping[str, Any] | None
    tooltip: str
    ui_color: str
    ui_fgcolor: str
    add_suffix_on_collision: bool
    group_display_name: str
    doc_md: str | None

class GroupFunction(Generic[_P]):
    """A function under `@task_group`. A call gives what it returns, or else the group."""

    __name__: str
    function: Callable[_P, Any]

    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def override(self, *, group_id: str | None = None, **options: Unpack[_GroupKeywords]) -> Self:
        """Return a copy with other arguments for the group."""

    def partial(self, **shared: Any) -> GroupFunction[...]:
        """Give the arguments that all mapped groups share."""

    @overload
    def expand(self, *args: _P.args, **kwargs: _P.kwargs) -> Any:
        """Add a group for each combination of the items of these lists."""

    @overload
    def expand(self, **mapped: Any) -> Any: ...
    def expand_kwargs(self, kwargs: Iterable[Mapping[str, Any]]) -> Any:
        """Add a group for each dict of arguments."""

@overload
def task_group(
    group_id: str | None = None, **options: Unpack[_GroupKeywords]
) -> Callable[[Callable[_P, Any]], GroupFunction[_P]]:
    """Decorate a function so that each call builds a group of the tasks that it makes."""

@overload
def task_group(
    python_callable: Callable[_P, Any],
    *,
    group_id: str | None = None,
    **options: Unpack[_GroupKeywords],
) -> GroupFunction[_P]: ...
@overload
def dag(
    dag_id: str = "",
    description: str | None = None,
    schedule: Any = ...,
    *,
    start_date: datetime | str | None = None,
    end_date: datetime | str | None = None,
    catchup: bool | None = None,
    default_args: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    max_active_tasks: int | None = None,
    max_active_runs: int | None = None,
    max_consecutive_failed_dag_runs: int | None = None,
    dagrun_timeout: timedelta | None = None,
    deadline: Any = None,
    fail_fast: bool = False,
    is_paused_upon_creation: bool | None = None,
    on_success_callback: Callbacks = None,
    on_failure_callback: Callbacks = None,
    sla_miss_callback: Callbacks = None,
    template_searchpath: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    template_undefined: type[jinja2.Undefined] = ...,
    user_defined_macros: Mapping[str, Any] | None = None,
    user_defined_filters: Mapping[str, Any] | None = None,
    jinja_environment_kwargs: Mapping[str, Any] | None = None,
    render_template_as_native_obj: bool = False,
    doc_md: str | None = None,
    tags: Collection[str] | None = None,
    dag_display_name: str | None = None,
    owner_links: Mapping[str, str] | None = None,
    access_control: Any = None,
    auto_register: bool = True,
    allowed_run_types: Any = None,
    **others: Unpack[OtherKeywords],
) -> Callable[[Callable[_P, Any]], Callable[_P, DAG]]:
    """Decorate a function so that each call builds a DAG. Its arguments become params."""

@overload
def dag(dag_id: Callable[_P, Any], /) -> Callable[_P, DAG]: ...
