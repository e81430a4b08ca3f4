"""`Operator.partial(...).expand(...)`: a task that becomes many when its input is known."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.context.callables import check_parameters
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import Unsupported
from orchestrator.authoring.graph import scope
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.params import Param, merged_params
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.tasks.arguments import SETTINGS, STORED_AS
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.default_args import defaults_for, named_by_inits
from orchestrator.authoring.tasks.expansion import CrossProduct, Expansion, ListOfKwargs
from orchestrator.authoring.tasks.xcom_arg import XComArg
from orchestrator.core.spec.dag import Dialect

_IDENTITY_ARGUMENTS = frozenset({"task_id", "dag", "task_group", "default_args"})
# The cluster reads settings before any task exists. These only the task itself reads.
_UNMAPPABLE = (SETTINGS | _IDENTITY_ARGUMENTS) - {
    *("pre_execute", "post_execute", "execution_timeout", "do_xcom_push", "multiple_outputs"),
    *("email", "executor_config", "map_index_template", "inlets", "outlets"),
    *("doc", "doc_md", "doc_json", "doc_yaml", "doc_rst"),
}
# Airflow lets an item of `expand_kwargs` hold these, though it schedules by the shared ones.
_TOLERATED_IN_ITEMS = {
    Dialect.AIRFLOW_2: {
        *("start_date", "end_date", "email_on_failure", "email_on_retry", "task_concurrency"),
    },
    Dialect.AIRFLOW_3: {
        *("start_date", "end_date", "pool", "sla", "executor", "resources"),
        *("max_active_tis_per_dag", "max_active_tis_per_dagrun", "run_as_user", "logger_name"),
        *("task_display_name", "render_template_as_native_obj"),
    },
}
_SCHEDULED_BY = frozenset(
    {"pool", "pool_slots", "queue", "priority_weight", "retries", "retry_delay", "trigger_rule"}
    | {"max_active_tis_per_dag", "max_active_tis_per_dagrun", "task_concurrency"}
    | {"start_date", "end_date", "sla"}
)
# What an operator takes over from the mapped task that it is built for.
_INHERITED = (
    *("task_id", "_dag", "task_group", "upstream_task_ids", "downstream_task_ids", "_expansion"),
    *("is_setup", "is_teardown", "on_failure_fail_dagrun", "_original"),
)


class OperatorPartial:
    """What `partial()` returns: an operator's class and shared arguments, waiting for `expand`."""

    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        self.operator_class = operator_class
        self.kwargs = kwargs
        self._check_names(kwargs)
        # The task belongs where `partial` is called, wherever `expand` is.
        if dag := kwargs.get("dag") or scope.current_dag(kwargs.get("task_group")):
            kwargs["task_group"] = kwargs.get("task_group") or scope.current_group(dag)

    def expand(self, **mapped: Any) -> "MappedOperator":
        self._check_names(mapped)
        _refuse_unmappable(self.operator_class, mapped)
        refuse_repeats(self.kwargs, mapped.keys() - {"params"})
        return MappedOperator.build(
            self.operator_class, self.kwargs, CrossProduct(mapped), strict=False
        )

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> "MappedOperator":
        return MappedOperator.build(
            self.operator_class, self.kwargs, ListOfKwargs(kwargs), strict=strict
        )

    def _check_names(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self.operator_class.argument_names()):
            self.operator_class._refuse_argument(name)


def _refuse_unmappable(operator_class: type[BaseOperator], mapped: Iterable[str]) -> None:
    """Raise for an argument that must be the same for all indexes."""
    for name in sorted(_UNMAPPABLE.intersection(mapped)):
        if name in _IDENTITY_ARGUMENTS or name not in named_by_inits(operator_class.__mro__):
            raise TypeError(f"{name} cannot vary among mapped tasks. Give it to partial().")


def refuse_repeats(shared: Mapping[str, Any], mapped: Iterable[str]) -> None:
    """Raise for an argument that is both shared and mapped."""
    for name in sorted(mapped):
        if name in shared:
            raise TypeError(f"{name} is given both to partial() and to expand().")


class MappedOperator(BaseOperator):
    """Stands in the graph for its tasks. `unmap` builds the operator of one of them."""

    partial_kwargs: dict[str, Any]
    _operator_class: type[BaseOperator]
    _expansion: Expansion
    _as_built: dict[str, Any]
    _first_kwargs: Mapping[str, Any]
    _strict: bool
    _into_op_kwargs: bool

    @classmethod
    def build(
        cls,
        operator_class: type[BaseOperator],
        kwargs: Mapping[str, Any],
        expansion: Expansion,
        *,
        strict: bool = True,
        into_op_kwargs: bool = False,
    ) -> "MappedOperator":
        """Add a mapped task to its DAG.

        With `strict`, each attempt checks the names in its item. With `into_op_kwargs`, the item's
        values are arguments of the task's function, and not of the operator.
        """
        task = cls.__new__(cls)
        task._operator_class = operator_class
        task._expansion = expansion
        task._strict = strict
        task._into_op_kwargs = into_op_kwargs
        task.partial_kwargs = {**kwargs, "default_args": defaults_for(kwargs)}
        own = SETTINGS | _IDENTITY_ARGUMENTS | {"params"}
        BaseOperator.__init__(task, **{name: kwargs[name] for name in kwargs if name in own})
        if group := task.get_closest_mapped_task_group():
            raise Unsupported(
                f"Task {task.task_id!r} is mapped inside the mapped group {group.group_id!r}. "
                "Mapping does not nest: make one flat list in a task, and map over that."
            )
        task._first_kwargs = kwargs
        task._as_built = {k: list(v) if type(v) is list else v for k, v in vars(task).items()}
        templated = [kwargs.get(name) for name in operator_class.template_fields]
        XComArg.apply_upstream_relationship(task, [templated, expansion.sources])
        return task

    def _unbuilt_operator(self) -> BaseOperator:
        """An instance of the operator's class whose `__init__` has not run.

        The real one cannot be built yet, but the spec needs its properties, such as `skips`.
        """
        unbuilt = object.__new__(self._operator_class)
        given = {**self.partial_kwargs["default_args"], **self.partial_kwargs}
        vars(unbuilt).update({name: given[name] for name in given.keys() - STORED_AS.keys()})
        vars(unbuilt).update(vars(self))
        return unbuilt

    @property
    def skips(self) -> Any:  # type: ignore[override]
        return getattr(self._unbuilt_operator(), "skips", None)

    @property
    def _marker(self) -> Any:  # type: ignore[override]
        return self._unbuilt_operator()._marker

    @property
    def waits_in_slot(self) -> bool:  # type: ignore[override]
        return getattr(self._unbuilt_operator(), "waits_in_slot", True)

    @property
    def inherits_from_empty_operator(self) -> bool:  # type: ignore[override]
        return getattr(self._unbuilt_operator(), "inherits_from_empty_operator", False)

    @property
    def operator_class(self) -> type[BaseOperator]:
        return self._operator_class

    def values_by_index(self, name: str) -> list[Any]:
        """What the file gives its indexes for one of the operator's arguments, where it shows."""
        expansion = self._expansion
        if self._into_op_kwargs:
            return []
        if isinstance(expansion, CrossProduct):
            source = dict(zip(expansion.names, expansion.sources, strict=True)).get(name, ())
            return [source] if isinstance(source, XComArg) else list(source)
        items = () if isinstance(expansion.sources[0], XComArg) else expansion.sources[0]
        return [item[name] for item in items if isinstance(item, Mapping) and name in item]

    def unmap(self, context: Context) -> BaseOperator:
        """Build the operator for the map index that is running."""
        arguments = self._expansion.arguments(context["ti"].map_index, context)
        mapped = {name: argument.value for name, argument in arguments.items()}
        own = self._for_function(mapped) if self._into_op_kwargs else self._for_operator(mapped)
        # As in Airflow, an item cannot rename its task.
        kwargs = {**self.partial_kwargs, **own, "task_id": self.task_id}
        scope.unmapping.append(self)
        try:
            task = self._operator_class(**kwargs)
        finally:
            scope.unmapping.pop()
        # Settings may have been changed since `partial`, as in `task.retries = 3`.
        changed = (name for name in SETTINGS.intersection(vars(self)) if self._has_changed(name))
        vars(task).update({name: getattr(self, name) for name in (*_INHERITED, *changed)})
        vars(task)["_final_values"] = {
            id(value): value for value, is_final in arguments.values() if is_final
        }
        return task

    def _has_changed(self, name: str) -> bool:
        value = vars(self)[name]
        if isinstance(value, list):  # it may have been appended to, or made by being read
            return bool(value != self._as_built.get(name, []))
        if name == "executor_config" and name not in self._as_built:  # as may this
            return bool(value)
        return value is not self._as_built.get(name, NOTSET)

    def apply_partial_kwargs(self) -> None:
        """Take over the settings that a policy has changed in `partial_kwargs`, as Airflow's do."""
        for name in SETTINGS.intersection(self.partial_kwargs):
            if (value := self.partial_kwargs[name]) is not self._first_kwargs.get(name, NOTSET):
                setattr(self, STORED_AS.get(name, name), value)

    def _for_function(self, mapped: dict[str, Any]) -> dict[str, Any]:
        shared = self.partial_kwargs["op_kwargs"]
        if isinstance(self._expansion, ListOfKwargs):  # `expand` has checked its names already
            check_parameters(self.partial_kwargs["python_callable"], mapped)
        if self._strict:
            refuse_repeats(shared, mapped)
        return {"op_kwargs": {**shared, **mapped}}

    def _for_operator(self, mapped: dict[str, Any]) -> dict[str, Any]:
        for name in sorted(_SCHEDULED_BY.intersection(mapped)):
            task_log.warning("The item's %s has no effect: all indexes share the task's.", name)
        if "default_args" in mapped:  # the task has its settings already
            more = {k: v for k, v in (mapped["default_args"] or {}).items() if k not in SETTINGS}
            mapped["default_args"] = {**self.partial_kwargs["default_args"], **more}
        if self._strict:
            names = mapped.keys() - {"task_id", "params", "default_args"}
            refuse_repeats(self.partial_kwargs, names)
            _refuse_unmappable(self._operator_class, names - _TOLERATED_IN_ITEMS[current.dialect()])
        if "params" in mapped:
            return {**mapped, "params": self._params_with(mapped["params"] or {})}
        return mapped

    def _params_with(self, given: Any) -> dict[str, Param]:
        """The task's own params and the item's, which must fit the schemas that they replace."""
        if not isinstance(given, Mapping):
            raise TypeError(f"params must be a dict, not {type(given).__name__}.")
        params = merged_params(self.params)
        if current.dialect() is Dialect.AIRFLOW_2:  # there only the DAG's schemas bind an item
            for name in given.keys() & params.keys() & set(self._params or ()):
                del params[name]
        params.update(given)
        own = {*(self._params or ()), *given}
        return {name: param for name, param in params.items() if name in own}
