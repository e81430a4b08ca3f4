"""BaseOperator: one task of a DAG, and the class that users extend."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Self, Unpack

import jinja2

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import (
    AirflowException,
    TaskDeferralError,
    TaskDeferralTimeout,
    TaskDeferred,
)
from orchestrator.authoring.extensions.triggers import FAILED_TRIGGER
from orchestrator.authoring.graph import scope
from orchestrator.authoring.graph.dependencies import Relatives
from orchestrator.authoring.graph.ids import check_id
from orchestrator.authoring.graph.setup_teardown import TaskReference
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.authoring.params import merged_params
from orchestrator.authoring.tasks import default_args as defaulting
from orchestrator.authoring.tasks.arguments import CHECKS, SETTINGS, STORED_AS, TaskSettings, moment
from orchestrator.authoring.tasks.keywords import SettingKeywords
from orchestrator.authoring.tasks.operator_queries import OperatorQueries
from orchestrator.authoring.tasks.xcom_arg import PlainXComArg, XComArg
from orchestrator.authoring.templates import rendering
from orchestrator.core.errors import did_you_mean
from orchestrator.core.records import RETURN_KEY
from orchestrator.core.spec.dag import Dialect, ExternalMarker, WeightRule

if TYPE_CHECKING:
    from orchestrator.authoring.dag.dag import DAG
    from orchestrator.authoring.graph.task_group import TaskGroup
    from orchestrator.authoring.tasks import partial_types
    from orchestrator.authoring.tasks.expansion import Expansion
    from orchestrator.authoring.tasks.mapped_operator import OperatorPartial

_FLAT = rendering.PLAIN_TYPES | {str}
_CONTAINERS = frozenset({tuple, list, dict})


class BaseOperator(
    TaskSettings, OperatorQueries, TaskReference, Relatives, rendering.Templated, LoggingMixin
):
    """One task of a DAG. A subclass does its work in `execute`."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    template_fields_renderers: ClassVar[Mapping[str, str]] = {}
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Sequence[str] = ()
    ui_color = "#fff"
    ui_fgcolor = "#000"
    start_from_trigger = False
    start_trigger_args: Any = None

    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    # What the cluster is told about this kind of task; see `TaskSpec`.
    inherits_from_empty_operator = False
    waits_in_slot = False
    skips: Literal["branch", "children", "descendants"] | None = None
    _marker: ExternalMarker | None = None

    task_group: TaskGroup | None = None
    _dag: DAG | None = None
    _original: BaseOperator | None = None
    _expansion: Expansion | None = None
    _line: int | None = None
    _has_one_output = False  # whatever its function is annotated to return
    _params: Mapping[str, Any] | None = None
    _default_args: Mapping[str, Any] | None = None
    _instance_settings: Mapping[str, Any] = {}  # for the `ti` of the attempt in this process
    _start_date: Any = None
    _end_date: Any = None
    _display_name: str | None = None
    _pre_execute_hook: Any = None
    _post_execute_hook: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not defaulting.applies_defaults(cls.__init__):
            cls.__init__ = defaulting.with_defaults(cls.__init__)  # type: ignore[method-assign]
        if isinstance(cls.template_fields, str):  # ("sql") without its comma
            cls.template_fields = (cls.template_fields,)

    def __init__(
        self,
        *,
        task_id: str,
        dag: DAG | None = None,
        task_group: TaskGroup | None = None,
        params: Mapping[str, Any] | None = None,
        default_args: Mapping[str, Any] | None = None,
        **settings: Unpack[SettingKeywords],
    ) -> None:
        for name, value in settings.items():
            if name not in SETTINGS:
                if _drops_unknown_arguments():
                    continue
                self._refuse_argument(name)
            check = CHECKS.get(name)
            setattr(self, STORED_AS.get(name, name), check(name, value) if check else value)
        self._default_args = default_args
        if self.wait_for_downstream:
            self.depends_on_past = True
        if params or (default_args and "params" in default_args):
            self._params = merged_params((default_args or {}).get("params"), params)

        self.task_id = check_id("task_id", task_id)
        self.upstream_task_ids = set()
        self.downstream_task_ids = set()
        if scope.unmapping:
            self._dag = scope.unmapping[-1]._dag
            return
        self._line = scope.current_line()
        if dag := dag or scope.current_dag(task_group):
            if not hasattr(dag, "task_dict"):
                raise TypeError(f"dag= must be a DAG, not {dag!r:.60}.")
            (task_group or scope.current_group(dag)).add(self)
        if scope.setup_blocks:
            scope.setup_blocks[-1].members.append(self)

    @classmethod
    def argument_names(cls) -> set[str]:
        return {*SETTINGS, *defaulting.named_by_inits(cls.__mro__)}

    @classmethod
    def _refuse_argument(cls, name: str) -> NoReturn:
        kind = getattr(cls, "custom_operator_name", cls.__name__)
        hint = did_you_mean(name, cls.argument_names() - {name})
        raise TypeError(f"{kind} has no argument {name!r}.{hint}")

    if TYPE_CHECKING:
        partial = partial_types.PartialMethod()
    else:

        @classmethod
        def partial(cls, **kwargs: Any) -> OperatorPartial:
            """Begin a mapped task with the arguments that all share. `expand` takes the others."""
            from orchestrator.authoring.tasks.mapped_operator import OperatorPartial

            return OperatorPartial(cls, kwargs)

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {vars(self).get('task_id')}>"

    def __eq__(self, other: object) -> bool:
        """Compare by identity, but count the copy that runs as the task in `dag.tasks`."""
        if not isinstance(other, BaseOperator):
            return NotImplemented
        return (self._original or self) is (other._original or other)

    def __hash__(self) -> int:
        return id(self._original or self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        for name in vars(self).keys() - set(self.shallow_copy_attrs):
            vars(twin)[name] = copy.deepcopy(vars(self)[name], memo)
        return twin

    # What a subclass overrides

    def execute(self, context: Any) -> Any:
        raise NotImplementedError(f"{self.task_type} has no execute() method.")

    def pre_execute(self, context: Any) -> Any:
        """Runs after templates are rendered, and before `execute`."""

    def post_execute(self, context: Any, result: Any = None) -> Any:
        """Runs after `execute` has returned."""

    def on_kill(self) -> None:
        """Runs when the attempt is stopped or times out, to end what it started elsewhere."""

    def prepare_template(self) -> None:
        """Runs when template files have been read, and before templates are rendered."""

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any
    ) -> Any:
        """Runs in place of `execute` when the trigger that the task deferred to has ended."""
        kwargs = next_kwargs or {}
        if next_method == FAILED_TRIGGER:
            kind = TaskDeferralTimeout if kwargs.get("timed_out") else TaskDeferralError
            raise kind(kwargs.get("error"))
        return getattr(self, next_method)(context, **kwargs)

    # What a subclass calls

    def defer(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    @staticmethod
    def xcom_push(context: Context, key: str, value: Any) -> None:
        context["ti"].xcom_push(key=key, value=value)

    @staticmethod
    def xcom_pull(
        context: Context,
        task_ids: Any = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, include_prior_dates)

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        native = rendering.renders_native_objects(self)
        if self._dag:
            return self._dag._environment(native)
        return rendering.build_environment(None, native)

    def resolve_template_files(self) -> None:
        """Replace the names of template files by their text, where the files exist already."""

        def read(value: Any) -> Any:
            if isinstance(value, str) and value.endswith(tuple(self.template_ext)):
                environment = self.get_template_env()
                with suppress(jinja2.TemplateNotFound):
                    if environment.loader:
                        return environment.loader.get_source(environment, value)[0]
            return value

        for name in self.template_fields if self.template_ext else ():
            value = getattr(self, name, None)
            setattr(self, name, list(map(read, value)) if isinstance(value, list) else read(value))

    def prepare_for_execution(self) -> Self:
        twin = copy.copy(self)
        twin._original = self._original or self
        return twin

    # Its description

    @property
    def operator_class(self) -> type[BaseOperator]:
        return type(self)

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    @property
    def operator_name(self) -> str:
        return getattr(self.operator_class, "custom_operator_name", self.task_type)

    @property
    def is_mapped(self) -> bool:
        return self._expansion is not None

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def task_display_name(self) -> str:
        return self._display_name or self.task_id

    @property
    def priority_weight_total(self) -> int:
        if self.weight_rule not in (WeightRule.UPSTREAM, WeightRule.DOWNSTREAM) or not self._dag:
            return self.priority_weight
        others = self.get_flat_relatives(upstream=self.weight_rule == WeightRule.UPSTREAM)
        return self.priority_weight + sum(task.priority_weight for task in others)

    @property
    def output(self) -> PlainXComArg:
        return PlainXComArg(self)

    @property
    def start_date(self) -> datetime | None:
        return max(self._dates("start_date", self._start_date), default=None)

    @start_date.setter
    def start_date(self, value: Any) -> None:
        self._start_date = value

    @property
    def end_date(self) -> datetime | None:
        return min(self._dates("end_date", self._end_date), default=None)

    @end_date.setter
    def end_date(self, value: Any) -> None:
        self._end_date = value

    def _dates(self, name: str, own: Any) -> Iterable[datetime]:
        zone = self._dag.timezone if self._dag else None
        return filter(None, (moment(name, own, zone), getattr(self._dag, name, None)))

    @cached_property
    def params(self) -> Any:
        return merged_params(self._dag.params if self._dag else None, self._params)

    @cached_property
    def label(self) -> str:
        prefix = self.task_group.child_id("") if self.task_group else ""
        return self._display_name or self.task_id.removeprefix(prefix)

    @cached_property
    def inlets(self) -> list[Any]:
        return []

    @cached_property
    def outlets(self) -> list[Any]:
        return []

    @cached_property
    def executor_config(self) -> dict[str, Any]:
        return {}

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets.extend(inlets)

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets.extend(outlets)

    # Its place in the graph

    @property
    def dag(self) -> DAG:
        if self._dag is None:
            raise AirflowException(f"Task {self.task_id!r} is in no DAG.")
        return self._dag

    @dag.setter
    def dag(self, dag: DAG | None) -> None:
        if dag is not None:
            dag.add_task(self)

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{self.owner}"

    def has_dag(self) -> bool:
        return self._dag is not None

    def get_dag(self) -> DAG | None:
        return self._dag

    @property
    def roots(self) -> Sequence[BaseOperator]:
        return [self]

    @property
    def leaves(self) -> Sequence[BaseOperator]:
        return [self]

    def get_closest_mapped_task_group(self) -> TaskGroup | None:
        return self.task_group._mapped_group if self.task_group else None

    def _mapped_by(self) -> BaseOperator | TaskGroup | None:
        """The task itself or the group that maps it, or None if it is not mapped."""
        return self if self._expansion else self.get_closest_mapped_task_group()

    def set_xcomargs_dependencies(self) -> None:
        """Run after the tasks whose results this one's arguments name."""
        if not scope.unmapping:
            for name in self.template_fields:
                value = getattr(self, name, None)
                if type(value) not in _FLAT and (type(value) not in _CONTAINERS or value):
                    XComArg.apply_upstream_relationship(self, value)


BaseOperator.__init__ = defaulting.with_defaults(BaseOperator.__init__, SETTINGS)  # type: ignore[method-assign]


def _drops_unknown_arguments() -> bool:
    is_old = current.dialect() is Dialect.AIRFLOW_2
    return is_old and conf.getboolean("operators", "allow_illegal_arguments")


class BaseOperatorLink:
    """The base of the links that are shown with a task. A subclass has a `name`."""

    operators: Sequence[type] = ()  # those that a plugin's link is for

    @overridable_property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} has no get_link() method.")
