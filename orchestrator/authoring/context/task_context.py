"""The context of a task. Each value is worked out when it is first read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from orchestrator.authoring import current
from orchestrator.authoring.assets.events import (
    InletEvents,
    OutletEvents,
    TriggeringEvents,
    triggering_events,
)
from orchestrator.authoring.assets.state_stores import AssetStateStores, TaskStateStore
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.connections import BaseHook, Connection
from orchestrator.authoring.config.timezone import convert_to_utc
from orchestrator.authoring.config.variables import Variable
from orchestrator.authoring.extensions import plugins, policies
from orchestrator.authoring.params import params_for
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.templates import macros
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import RunState, RunType

if TYPE_CHECKING:
    from orchestrator.authoring.context.task_instance import TaskInstance

Getter = Callable[["LazyValues"], Any]


class Context(MutableMapping[str, Any]):
    """The mapping that templates, functions and callbacks get: `ds`, `ti`, `params` and so on."""

    def __init__(self, context: Mapping[str, Any] | None = None, **values: Any) -> None:
        self._values = {**(context or {}), **values}
        self._lazy_values: LazyValues | None = None
        self._unread: dict[str, Getter] = {}

    @classmethod
    def of(cls, ti: TaskInstance) -> Context:
        """Make the context of a task instance, with the keys of the current dialect."""
        context = Context() if current.dialect() is Dialect.AIRFLOW_2 else _DictContext()
        context._lazy_values = LazyValues(ti)
        context._unread = dict(_GETTERS[current.dialect()])
        if is_undated(ti.dag_run):
            for name in NEED_A_DATE:
                context._unread.pop(name, None)
        if not (getattr(ti.task, "inlets", None) or getattr(ti.task, "outlets", None)):
            context._unread.pop("asset_state_store", None)
        return context

    def __getitem__(self, name: str) -> Any:
        if name not in self._values and name in self._unread and self._lazy_values is not None:
            return self._lazy_values[name]
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._values.pop(name, None)
        self._unread.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._unread

    def __iter__(self) -> Iterator[str]:
        return iter({**self._unread, **self._values})

    def __len__(self) -> int:
        return len(self._unread.keys() | self._values.keys())

    def __repr__(self) -> str:
        return repr(dict(self))

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def copy(self) -> Context:
        twin = type(self)(self._values)
        twin._lazy_values, twin._unread = self._lazy_values, dict(self._unread)
        return twin

    __copy__ = copy

    def original_value(self, name: str) -> Any:
        """The value that we give this key, whatever the task has since stored under it."""
        return self[name] if self._lazy_values is None else self._lazy_values[name]


class _DictContext(Context, dict[str, Any]):  # type: ignore[misc]
    """A context that is also a dict, as Airflow 3's is. `Context`'s methods keep it lazy."""

    def __init__(self, context: Mapping[str, Any] | None = None) -> None:
        super().__init__(context)
        dict.__setitem__(self, "ti", None)  # `json` asks an empty dict for no items

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:  # type: ignore[override]
        return {**other, **self}

    def __ior__(self, other: Mapping[str, Any]) -> Self:  # type: ignore[override]
        self.update(other)
        return self


class LazyValues(dict[str, Any]):
    """The context's own values, each computed on first use. `op_kwargs` do not replace them."""

    def __init__(self, ti: TaskInstance) -> None:
        self.ti = ti
        self.run: Any = ti.dag_run

    def __missing__(self, name: str) -> Any:
        if name == "task":  # a mapped task is replaced by its operator
            return self.ti.task
        value = self[name] = _ALL_GETTERS[name](self)
        return value


class _Variables:
    """`var.value` and `var.json` in a template."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or key in ("_as_json", "template_fields"):
            raise AttributeError(key)
        return Variable.get(key, deserialize_json=self._as_json)

    def get(self, key: str, default: Any = NOTSET) -> Any:
        # Airflow 3 hands back even the default that stands for none.
        must_exist = default is NOTSET and current.dialect() is Dialect.AIRFLOW_2
        fallback = {} if must_exist else {"default": default}
        return Variable.get(key, deserialize_json=self._as_json, **fallback)


class _Connections:
    """`conn` in a template."""

    def __getattr__(self, conn_id: str) -> Any:
        if conn_id.startswith("__") or conn_id == "template_fields":
            raise AttributeError(conn_id)
        return BaseHook.get_connection(conn_id)

    def get(self, conn_id: str, default_conn: Any = None) -> Any:
        return Connection.find(conn_id) or default_conn


class _Macros:
    """`macros` in a template, with those of plugins."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "template_fields" or hasattr(macros, name):
            return getattr(macros, name)
        return plugins.macros_of(name)


def _formatted(style: str, name: str) -> Getter:
    return lambda lazy: macros.FILTERS[style](lazy[name])


def _day(prefix: str, name: str) -> dict[str, Getter]:
    return {prefix + style: _formatted(style, name) for style in ("ds", "ds_nodash")}


def _of_last_success(attribute: str) -> Getter:
    return lambda lazy: convert_to_utc(getattr(lazy["_last_success"], attribute, None))


def _expanded_count(lazy: LazyValues) -> int | None:
    mapped_by = lazy.ti.task._mapped_by()
    return mapped_by._expansion.count() if mapped_by and lazy.ti.map_index >= 0 else None


def _triggering_events(lazy: LazyValues) -> TriggeringEvents:
    by_time_or_hand = lazy.run.run_type in (RunType.MANUAL, RunType.SCHEDULED, RunType.BACKFILL)
    return TriggeringEvents([]) if by_time_or_hand else triggering_events()


def _reschedule_count(lazy: LazyValues) -> int:
    """How often the task has asked to be rescheduled. Freeing its slot unasked does not count."""
    job = current.attempt()
    return job.reschedules if job and job.carried is None else 0


def _adjacent_tick(method: str) -> Getter:
    """A getter for the schedule's tick before or after the logical date.

    For a manual run both are the logical date itself.
    """

    def find(lazy: LazyValues) -> Any:
        date = lazy["logical_date"]
        return date if lazy.run.external_trigger else date and getattr(lazy["dag"], method)(date)

    return find


_SHARED: dict[str, Getter] = {
    "ti": lambda lazy: lazy.ti,
    "task_instance": lambda lazy: lazy.ti,
    "task": lambda lazy: lazy.ti.task,
    "dag": lambda lazy: lazy.ti.task.get_dag(),
    "dag_run": lambda lazy: lazy.run,
    "run_id": lambda lazy: lazy.run.run_id,
    "params": lambda lazy: params_for(lazy.ti.task, lazy.run.conf),
    "logical_date": lambda lazy: convert_to_utc(lazy.run.logical_date),
    "data_interval_start": lambda lazy: convert_to_utc(lazy.run.data_interval_start),
    "data_interval_end": lambda lazy: convert_to_utc(lazy.run.data_interval_end),
    **{style: _formatted(style, "logical_date") for style in macros.FILTERS},
    "task_instance_key_str": lambda lazy: (
        f"{lazy.ti.dag_id}__{lazy.ti.task_id}__{lazy['ds_nodash'] or lazy['run_id']}"
    ),
    "prev_data_interval_start_success": _of_last_success("data_interval_start"),
    "prev_data_interval_end_success": _of_last_success("data_interval_end"),
    "prev_start_date_success": _of_last_success("start_date"),
    "prev_end_date_success": _of_last_success("end_date"),
    "macros": lambda lazy: _Macros(),
    "var": lambda lazy: {"value": _Variables(as_json=False), "json": _Variables(as_json=True)},
    "conn": lambda lazy: _Connections(),
    "inlets": lambda lazy: lazy.ti.task.inlets,
    "outlets": lambda lazy: lazy.ti.task.outlets,
    "inlet_events": lambda lazy: InletEvents(lazy.ti.task.inlets),
    "outlet_events": lambda lazy: OutletEvents(),
    "map_index_template": lambda lazy: lazy.ti.task.map_index_template,
}
ONLY_IN_AIRFLOW_2: dict[str, Getter] = {
    "execution_date": lambda lazy: lazy["logical_date"],
    "next_execution_date": _adjacent_tick("following_schedule"),
    "prev_execution_date": _adjacent_tick("previous_schedule"),
    "prev_execution_date_success": _of_last_success("logical_date"),
    **_day("next_", "next_execution_date"),
    **_day("prev_", "prev_execution_date"),
    **_day("yesterday_", "_yesterday"),
    **_day("tomorrow_", "_tomorrow"),
    "triggering_dataset_events": _triggering_events,
}
_GETTERS: dict[Dialect, dict[str, Getter]] = {
    Dialect.AIRFLOW_2: {
        **_SHARED,
        **ONLY_IN_AIRFLOW_2,
        "conf": lambda lazy: conf,
        "expanded_ti_count": _expanded_count,
        "test_mode": lambda lazy: lazy.ti.test_mode,
    },
    Dialect.AIRFLOW_3: {
        **_SHARED,
        "triggering_asset_events": _triggering_events,
        "task_reschedule_count": _reschedule_count,
        "task_state_store": lambda lazy: TaskStateStore(),
        "asset_state_store": lambda lazy: AssetStateStores(lazy["inlets"], lazy["outlets"]),
        "partition_key": lambda lazy: None,
        "partition_date": lambda lazy: None,
    },
}
# The keys that a run with no logical date lacks.
NEED_A_DATE = frozenset(
    {"logical_date", "data_interval_start", "data_interval_end", *macros.FILTERS}
    | {"prev_data_interval_start_success", "prev_data_interval_end_success"}
    | ONLY_IN_AIRFLOW_2.keys() - {"triggering_dataset_events"}
)
_ALL_GETTERS: dict[str, Getter] = {
    **_GETTERS[Dialect.AIRFLOW_2],
    **_GETTERS[Dialect.AIRFLOW_3],
    "_last_success": lambda lazy: lazy.run.get_previous_dagrun(RunState.SUCCESS),
    "_yesterday": lambda lazy: lazy["logical_date"] and lazy["logical_date"] - timedelta(days=1),
    "_tomorrow": lambda lazy: lazy["logical_date"] and lazy["logical_date"] + timedelta(days=1),
}


def is_undated(run: Any) -> bool:
    """Whether a run has no logical date. One that a test has made by hand may just lack all."""
    return run.logical_date is None and run.run_after is not None


def date_of_run(context: Mapping[str, Any], name: str = "logical_date") -> datetime:
    """One of the run's dates, or `run_after` if it has none, as Airflow's operators take it."""
    date: datetime = context.get(name) or convert_to_utc(context["dag_run"].run_after)
    return date


def context_names(dialect: Dialect) -> set[str]:
    """The names that the context reserves, which a mapped argument may not have.

    They include those that only functions or callbacks get, and those that Airflow only reserves.
    """
    reserved = ("templates_dict", "exception", "reason", "try_number", "test_mode")
    return {*_GETTERS[dialect], *reserved}


def context_merge(context: MutableMapping[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_to_airflow_vars(
    context: Mapping[str, Any], in_env_var_format: bool = False
) -> dict[str, str]:
    """The AIRFLOW_CTX_* variables that tell a program which task started it."""
    ti, task = context.get("ti"), context.get("task")
    date = getattr(ti, "logical_date", None)
    date_name = "execution_date" if current.dialect() is Dialect.AIRFLOW_2 else "logical_date"
    values = {
        **_context_vars_of_policies(),
        "dag_email": getattr(task, "email", None),
        "dag_owner": getattr(task, "owner", None),
        "dag_id": getattr(ti, "dag_id", None),
        "task_id": getattr(ti, "task_id", None),
        date_name: date and date.isoformat(),
        "try_number": getattr(ti, "try_number", None),
        "dag_run_id": getattr(ti, "run_id", None),
    }
    return {
        f"AIRFLOW_CTX_{name.upper()}" if in_env_var_format else f"airflow.ctx.{name}": (
            ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        )
        for name, value in values.items()
        if value
    }


def _context_vars_of_policies() -> dict[str, Any]:
    for policy in (
        policies.functions_named("get_airflow_context_vars") if current.task_instance() else ()
    ):
        if (values := policy(current.get_current_context())) is not None:
            return {name.removeprefix("airflow.ctx."): value for name, value in values.items()}
    return {}


class ParsingContext(NamedTuple):
    """The DAG and the task that a file is being loaded for, if it is for one."""

    dag_id: str | None
    task_id: str | None


def get_parsing_context() -> ParsingContext:
    """The task that the file is being loaded for, so that it need not build its other DAGs."""
    job = current.attempt()
    return ParsingContext(job.run.dag_id, job.task.task_id) if job else ParsingContext(None, None)
