"""`DAG` and `@dag`: tasks, the order among them, and when they run."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial, wraps
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import urlsplit

import jinja2

from orchestrator import registry
from orchestrator.authoring import current
from orchestrator.authoring.attributes import INTERNAL, overridable_property, unsupported_attributes
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.timezone import utcnow
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.dag import subset
from orchestrator.authoring.dag.deadlines import as_alerts
from orchestrator.authoring.dag.run_queries import RunQueries
from orchestrator.authoring.dag.scheduling import DagScheduling
from orchestrator.authoring.exceptions import (
    Unsupported,
    unsupported_function,
)
from orchestrator.authoring.graph import scope
from orchestrator.authoring.graph.ids import check_id
from orchestrator.authoring.graph.task_graph import TaskGraph, validate
from orchestrator.authoring.graph.task_group import TaskGroup
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.authoring.params import DagParam, ParamsDict, merged_params
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.states import DagRunType
from orchestrator.authoring.tasks.arguments import removed_in_3, time_limit
from orchestrator.authoring.templates import rendering
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.dag import Dialect

# Airflow 2's spellings, each with the attribute that it sets, if it matters here.
OLD_ARGUMENTS = {
    "schedule_interval": "schedule",
    "timetable": "schedule",
    "concurrency": "max_active_tasks",
    "fail_stop": "fail_fast",
    "default_view": None,
    "orientation": None,
    "full_filepath": None,
}
_REFUSED_ARGUMENTS = {
    "rerun_with_latest_version": "A run keeps the version of the code that it started with.",
    "disable_bundle_versioning": "A run keeps the version of the code that it started with.",
}
# Settings of a whole installation that are defaults for its tasks.
_CONFIGURED_DEFAULTS: Mapping[str, tuple[str, Callable[[str, str], Any]]] = {
    "AIRFLOW__CORE__DEFAULT_TASK_RETRIES": ("retries", conf.getint),
    "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": ("retry_delay", conf.getfloat),
    "AIRFLOW__CORE__DEFAULT_TASK_WEIGHT_RULE": ("weight_rule", conf.get),
    "AIRFLOW__CORE__DEFAULT_TASK_EXECUTION_TIMEOUT": (
        "execution_timeout",
        lambda section, key: timedelta(seconds=conf.getfloat(section, key)),
    ),
    "AIRFLOW__CORE__DEFAULT_IMPERSONATION": ("run_as_user", conf.get),
    "AIRFLOW__EMAIL__DEFAULT_EMAIL_ON_FAILURE": ("email_on_failure", conf.getboolean),
    "AIRFLOW__EMAIL__DEFAULT_EMAIL_ON_RETRY": ("email_on_retry", conf.getboolean),
    "AIRFLOW__OPERATORS__DEFAULT_OWNER": ("owner", conf.get),
    "AIRFLOW__OPERATORS__DEFAULT_QUEUE": ("queue", conf.get),
    "AIRFLOW__SCHEDULER__IGNORE_FIRST_DEPENDS_ON_PAST_BY_DEFAULT": (
        "ignore_first_depends_on_past",
        conf.getboolean,
    ),
}
_Folder = str | os.PathLike[str]


class OtherKeywords(TypedDict, total=False):
    """The old spellings and the refused arguments, as type checkers see them."""

    schedule_interval: Any
    timetable: Any
    concurrency: int | None
    fail_stop: bool
    default_view: str
    orientation: str
    full_filepath: str | None
    rerun_with_latest_version: Literal[False] | None
    disable_bundle_versioning: Literal[False]


def _old_name_of(name: str) -> property:
    return property(attrgetter(name), lambda dag, value: setattr(dag, name, value))


@unsupported_attributes(
    "dag",
    {
        "Use `orchestrator tasks mark`, `orchestrator tasks clear`, or the REST API.": (
            "clear_dags set_dag_runs_state set_task_group_state set_task_instance_state"
        ),
        INTERNAL: (
            "bulk_sync_to_db deactivate_stale_dags deactivate_unknown_dags "
            "execute_callback fetch_callback get_next_data_interval get_serialized_fields "
            "handle_callback pickle pickle_info sync_to_db validate_executor_field"
        ),
    },
)
class DAG(TaskGraph, DagScheduling, RunQueries, LoggingMixin):
    """A workflow. This class takes the arguments; its bases hold the graph, schedule and runs."""

    concurrency = _old_name_of("max_active_tasks")
    fail_stop = _old_name_of("fail_fast")
    full_filepath = _old_name_of("fileloc")
    default_view = "grid"
    orientation = "LR"
    is_subdag = False
    parent_dag = pickle_id = None
    allow_future_exec_dates = partial = False
    # What Airflow has when the arguments that we refuse are left out.
    rerun_with_latest_version = None
    disable_bundle_versioning = False

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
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
        on_success_callback: Any = None,
        on_failure_callback: Any = None,
        sla_miss_callback: Any = None,
        template_searchpath: _Folder | Iterable[_Folder] | None = None,
        template_undefined: type[jinja2.Undefined] = jinja2.StrictUndefined,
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
    ) -> None:
        TaskGraph.__init__(self, check_id("dag_id", dag_id))
        self.dialect = current.dialect()
        self.description = description
        self.default_args = _with_configured(default_args or {})
        self._params = merged_params(params, self.default_args.pop("params", None))
        self._schedule = schedule
        self._start_date = start_date
        self._end_date = end_date
        self._catchup = catchup
        self.max_active_tasks = _limit(max_active_tasks, "max_active_tasks_per_dag")
        self.max_active_runs = _limit(max_active_runs, "max_active_runs_per_dag")
        self.max_consecutive_failed_dag_runs = _limit(
            max_consecutive_failed_dag_runs, "max_consecutive_failed_dag_runs_per_dag"
        )
        self.dagrun_timeout = time_limit("dagrun_timeout", dagrun_timeout)
        self.deadline = as_alerts(deadline)
        self.fail_fast = fail_fast
        self.is_paused_upon_creation = is_paused_upon_creation
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.sla_miss_callback = sla_miss_callback
        self.template_searchpath = _paths(template_searchpath)
        self.template_undefined = template_undefined
        self.user_defined_macros = user_defined_macros
        self.user_defined_filters = user_defined_filters
        self.jinja_environment_kwargs = jinja_environment_kwargs
        self.render_template_as_native_obj = render_template_as_native_obj
        self.doc_md = doc_md
        self.tags = (list if self.dialect is Dialect.AIRFLOW_2 else set)(_tags(tags))
        self.dag_display_name = dag_display_name or dag_id
        self.owner_links = owner_links or {}
        self.access_control = access_control
        self.auto_register = auto_register
        self.allowed_run_types = _run_types(allowed_run_types)
        for name, value in others.items():
            self._take_other(name, value)

        self._defined_in = scope.current_module_file()
        self.fileloc = scope.files[-1][0] if scope.files else scope.calling_file()
        self._line = scope.current_line()
        self._environments: dict[bool, jinja2.Environment] = {}
        self.task_group = TaskGroup(None, dag=self)

    def _take_other(self, name: str, value: Any) -> None:
        """Handle an argument that is an old spelling, is refused, or is unknown."""
        if name in _REFUSED_ARGUMENTS:
            if value:
                raise Unsupported(f"{name} is not supported. {_REFUSED_ARGUMENTS[name]}")
        elif name not in OLD_ARGUMENTS:
            known = [*inspect.signature(DAG).parameters, *OLD_ARGUMENTS]
            raise TypeError(f"DAG has no argument {name!r}.{did_you_mean(name, known)}")
        elif self.dialect is Dialect.AIRFLOW_3:
            instead = f"use {OLD_ARGUMENTS[name]}" if OLD_ARGUMENTS[name] else "leave it out"
            raise TypeError(removed_in_3(name, instead))
        elif attribute := OLD_ARGUMENTS[name]:
            if value is None and name != "schedule_interval":
                return
            if attribute == "schedule" and self._schedule is not NOTSET:
                if value and self.schedule:
                    raise ValueError(f"Give one schedule, not both schedule and {name}.")
                value = value or self.schedule
            setattr(self, attribute, value)
        elif value:
            setattr(self, name, value)

    def __enter__(self) -> Self:
        scope.dags.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.dags.pop()
        if scope.files and self.auto_register:
            scope.files[-1][1].append(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_environments": {}}

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    @property
    def params(self) -> ParamsDict:
        return self._params

    @params.setter
    def params(self, value: Mapping[str, Any] | None) -> None:
        self._params = merged_params(value)

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    @property
    def has_on_success_callback(self) -> bool:
        return bool(self.on_success_callback)

    @property
    def has_on_failure_callback(self) -> bool:
        return bool(self.on_failure_callback)

    @staticmethod
    def bulk_write_to_db(dags: Any, *args: Any, **options: Any) -> None:
        """Let a task register outlets that it has added, as Cosmos does. They count already."""
        if not (ti := current.task_instance()) or [dag.dag_id for dag in dags] != [ti.dag_id]:
            raise Unsupported(f"DAG.bulk_write_to_db() is not supported. {INTERNAL}")

    def add_result(self, xcom_arg: Any) -> Any:
        """Mark a task's return value as that of its run."""
        xcom_arg.operator.returns_dag_result = True
        return xcom_arg

    @property
    def folder(self) -> str:
        return str(Path(self.fileloc).parent)

    @property
    def filepath(self) -> str:
        top = os.environ.get("AIRFLOW__CORE__DAGS_FOLDER", self.folder)
        return os.path.relpath(self.fileloc, top)

    @property
    def relative_fileloc(self) -> Path | str:
        return Path(self.filepath) if self.dialect is Dialect.AIRFLOW_2 else self.filepath

    @cached_property
    def last_loaded(self) -> datetime:
        """When the file was loaded, which in a task's process is just now."""
        return utcnow()

    @overridable_property
    def subdags(self) -> list[DAG]:
        return []

    def get_default_view(self) -> str:
        return self.default_view

    def get_doc_md(self, doc_md: str | None) -> str | None:
        """Return `doc_md`, or the text of the Markdown file that it names."""
        if doc_md and doc_md.endswith(".md"):
            with suppress(OSError, ValueError):
                return Path(self.folder, doc_md).read_text(encoding="utf-8-sig")
        return doc_md

    def iter_invalid_owner_links(self) -> Iterator[tuple[str, str]]:
        for owner, link in self.owner_links.items():
            parts = urlsplit(link)
            if not (parts.path if parts.scheme == "mailto" else parts.scheme and parts.netloc):
                yield owner, link

    def partial_subset(
        self,
        task_ids: subset.Wanted = (),
        include_downstream: bool = False,
        include_upstream: bool = True,
        include_direct_upstream: bool = False,
        depth: int | None = None,
        *,
        task_ids_or_regex: subset.Wanted = (),
    ) -> DAG:
        tasks = subset.matching(self, task_ids or task_ids_or_regex)
        chosen = subset.with_relatives(tasks, include_downstream, include_upstream, depth)
        ids = {task.task_id for task in chosen}
        if include_direct_upstream:
            ids.update(*(task.upstream_task_ids for task in chosen))
        return subset.copy_with(self, ids)

    sub_dag = partial_subset

    @property
    def owner(self) -> str:
        return ", ".join(dict.fromkeys(str(task.owner) for task in self.tasks))

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        return DagParam(self, name, default)

    def get_template_env(self, *, force_sandboxed: bool = False) -> jinja2.Environment:
        return self._environment(self.render_template_as_native_obj and not force_sandboxed)

    def _environment(self, native: bool) -> jinja2.Environment:
        if native not in self._environments:
            self._environments[native] = rendering.build_environment(self, native)
        return self._environments[native]

    def resolve_template_files(self) -> None:
        for task in self.tasks:
            task.resolve_template_files()

    def test(self, *args: Any, **options: Any) -> DagRun:
        """Run the DAG to its end in this process. `testing/dag_test.py` has the options."""
        run: DagRun = registry.run_dag_test(self, *args, **options)
        return run

    cli = unsupported_function("dag.cli()", "Use dag.test(), or `orchestrator run`.")
    run = unsupported_function("dag.run()", "Use dag.test(), or `orchestrator dags backfill`.")
    clear = unsupported_function("dag.clear()", "Use `orchestrator tasks clear`.")
    create_dagrun = unsupported_function(
        "dag.create_dagrun()", "Use TriggerDagRunOperator, or dag.test()."
    )

    @property
    def task(self) -> Any:
        return partial(registry.get_task_decorator(), dag=self)

    def validate(self) -> None:
        validate(self)

    validate_setup_teardown = validate

    def validate_schedule_and_params(self) -> None:
        if self.schedule:
            self.params.validate()


def _with_configured(default_args: Mapping[str, Any]) -> dict[str, Any]:
    """Put `default_args` over the defaults that the environment gives all tasks."""
    if not isinstance(default_args, Mapping):
        raise TypeError(f"default_args must be a dict, not {type(default_args).__name__}.")
    configured = {
        name: read(*variable.split("__")[1:])
        for variable, (name, read) in _CONFIGURED_DEFAULTS.items()
        if os.environ.get(variable)
    }
    return {**configured, **default_args}


def _limit(given: int | None, key: str) -> int:
    return conf.getint("core", key) if given is None else given


def _paths(given: Any) -> list[str] | None:
    if isinstance(given, str | os.PathLike):
        given = [given]
    return None if given is None else list(map(os.fspath, given))


def _run_types(given: Any) -> frozenset[str] | None:
    named = [given] if isinstance(given, str) else given
    return None if given is None else frozenset(map(DagRunType, named))


def _tags(given: Collection[str] | None) -> Collection[str]:
    return [given] if isinstance(given, str) else given or ()


def dag(dag_id: Any = "", *dag_args: Any, **dag_kwargs: Any) -> Any:
    """Decorate a function so that each call builds a DAG. Its arguments become params."""
    if callable(dag_id):
        return dag()(dag_id)

    def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
        @wraps(function)
        def build(*args: Any, **kwargs: Any) -> DAG:
            call = inspect.signature(function).bind(*args, **kwargs)
            call.apply_defaults()
            with DAG(dag_id or function.__name__, *dag_args, **dag_kwargs) as built:
                built.doc_md = built.doc_md or function.__doc__
                function(**{name: built.param(name, value) for name, value in _named(call).items()})
            return built

        return build

    return decorate


def _named(call: inspect.BoundArguments) -> dict[str, Any]:
    """The arguments of a call, without the * and ** parameters that got nothing."""
    parameters = call.signature.parameters
    gathering = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {
        name: value
        for name, value in call.arguments.items()
        if value or parameters[name].kind not in gathering
    }
