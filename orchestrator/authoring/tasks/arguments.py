"""The arguments that every operator takes: their defaults, and the checks on their values."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config import timezone
from orchestrator.authoring.exceptions import Unsupported
from orchestrator.authoring.extensions.priority_strategies import load_strategy
from orchestrator.authoring.states import OLD_TRIGGER_RULES, TriggerRule, WeightRule
from orchestrator.authoring.tasks import resources
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec import dag
from orchestrator.core.spec.dag import Dialect

_LARGEST = 2**31 - 1


def _dialect_of(task: Any) -> Dialect:
    return task._dag.dialect if task._dag else current.dialect()


class _Callbacks:
    """A callback attribute. Airflow 2 keeps what it was given; in 3 each task has its own list."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, task: Any, owner: type | None = None) -> Any:
        if task is None:
            return None
        value = vars(task).get(self._name)
        if type(value) is not list and _dialect_of(task) is Dialect.AIRFLOW_3:
            value = vars(task)[self._name] = as_list(value)
        return value

    def __set__(self, task: Any, value: Any) -> None:
        is_copied = type(value) is list and _dialect_of(task) is Dialect.AIRFLOW_3
        vars(task)[self._name] = list(value) if is_copied else value


class TaskSettings:
    """The arguments of `BaseOperator`, with their defaults.

    The defaults are the class's, so an operator pays only for the arguments that it is given.
    """

    owner: str = "airflow"
    email: Any = None
    email_on_retry: bool = True
    email_on_failure: bool = True
    retries: int = 0
    retry_delay: timedelta = timedelta(minutes=5)
    retry_exponential_backoff: bool | float = False
    max_retry_delay: timedelta | None = None
    retry_policy: Any = None
    execution_timeout: timedelta | None = None
    sla: timedelta | None = None

    trigger_rule: Any = TriggerRule.ALL_SUCCESS
    depends_on_past: bool = False
    ignore_first_depends_on_past: Any = overridable_property(
        lambda task: _dialect_of(task) is Dialect.AIRFLOW_2
    )
    wait_for_past_depends_before_skipping: bool = False
    wait_for_downstream: bool = False

    queue: str = dag.DEFAULT_QUEUE
    pool: str = dag.DEFAULT_POOL
    pool_slots: int = 1
    priority_weight: int = 1
    weight_rule: Any = WeightRule.DOWNSTREAM
    max_active_tis_per_dag: int | None = None
    max_active_tis_per_dagrun: int | None = None
    executor: str | None = None
    resources: Any = None
    run_as_user: str | None = None

    on_execute_callback: Any = _Callbacks()
    on_success_callback: Any = _Callbacks()
    on_failure_callback: Any = _Callbacks()
    on_retry_callback: Any = _Callbacks()
    on_skipped_callback: Any = _Callbacks()

    do_xcom_push: bool = True
    multiple_outputs: bool = False
    render_template_as_native_obj: bool | None = None
    map_index_template: str | None = None
    allow_nested_operators: bool = True

    doc: str | None = None
    doc_md: str | None = None
    doc_json: str | None = None
    doc_yaml: str | None = None
    doc_rst: str | None = None


# Arguments that are kept under another name, because a method or property has theirs.
STORED_AS = {
    "pre_execute": "_pre_execute_hook",
    "post_execute": "_post_execute_hook",
    "start_date": "_start_date",
    "end_date": "_end_date",
    "task_display_name": "_display_name",
    "task_concurrency": "max_active_tis_per_dag",
}
SETTINGS = frozenset(
    {*TaskSettings.__annotations__, *STORED_AS}
    | {"inlets", "outlets", "executor_config", "logger_name"}
)


def removed_in_3(name: str, instead: str) -> str:
    """The error message for something that only Airflow 2 has."""
    return f"Airflow 3, which this file follows, has no {name}: {instead}."


def whole_number(name: str, value: Any, least: int = -_LARGEST) -> int:
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} must be a whole number, not {value!r}.") from None
    if not least <= number <= _LARGEST:
        raise ValueError(f"{name} must lie between {least} and {_LARGEST}, not {value!r}.")
    return number


def flag(name: str, value: Any) -> Any:
    """Check a boolean argument.

    Text is refused, as "False" from a Variable or the environment would count as true.
    """
    if isinstance(value, str):
        raise TypeError(f"{name} must be True or False, not the text {value!r}.")
    return value


def time_limit(name: str, value: Any) -> timedelta | None:
    if value is None or isinstance(value, timedelta):
        return value
    raise TypeError(f"{name} must be a timedelta, such as timedelta(minutes=5), not {value!r}.")


def moment(name: str, value: Any, zone: tzinfo | None = None) -> datetime | None:
    """Check a date argument, and return it in UTC. A date without a zone is read in `zone`."""
    if not value:
        return None
    return timezone.convert_to_utc(timezone.coerce_datetime(date_given(name, value, zone), zone))


def date_given(name: str, value: Any, zone: tzinfo | None = None) -> datetime:
    """Check a date argument, which may be text, and return it in the zone that it has."""
    if isinstance(value, str):
        try:
            value = timezone.parse(value, zone)
        except (ValueError, OverflowError):
            raise ValueError(f"{name} {value!r} is no date. Write it as 2024-03-05.") from None
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime, such as datetime(2024, 3, 5), not {value!r}.")
    return value


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | set):
        return list(value)
    return [value] if value else []


def _delay(name: str, value: Any) -> timedelta | None:
    if value is None:
        return getattr(TaskSettings, name)  # type: ignore[no-any-return]
    return timedelta(seconds=value) if isinstance(value, int | float) else time_limit(name, value)


def _text(name: str, value: Any) -> Any:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {value!r}.")
    return value or getattr(TaskSettings, name)


def _backoff(name: str, value: Any) -> Any:
    if value and not (isinstance(value, int | float) and value > 0):
        raise TypeError(f"{name} must be True, False or a positive factor, not {value!r}.")
    return value


def _most_at_once(name: str, value: Any) -> int | None:
    return None if value is None else whole_number(name, value, least=0)


def _task_concurrency(name: str, value: Any) -> int | None:
    if current.dialect() is Dialect.AIRFLOW_3:
        raise TypeError(removed_in_3(name, "use max_active_tis_per_dag"))
    return _most_at_once(name, value)


def _trigger_rule(name: str, value: Any) -> Any:
    if isinstance(value, str) and value in OLD_TRIGGER_RULES:
        if current.dialect() is Dialect.AIRFLOW_3:
            instead = f"use '{OLD_TRIGGER_RULES[value]}'"
            raise ValueError(removed_in_3(f"trigger rule '{value}'", instead))
        value = OLD_TRIGGER_RULES[value]
    try:
        return TriggerRule(value)
    except ValueError:
        rules = [rule.value for rule in dag.TriggerRule]
        hint = did_you_mean(str(value), rules) or f" The rules are {', '.join(rules)}."
        raise ValueError(f"There is no trigger rule {value!r}.{hint}") from None


def _weight_rule(name: str, value: Any) -> Any:
    if value is None:  # to Airflow this is not the default
        return WeightRule.ABSOLUTE
    return WeightRule(value) if WeightRule.is_valid(value) else load_strategy(value)


def _retry_policy(name: str, value: Any) -> Any:
    if value is not None and (isinstance(value, type) or not hasattr(value, "evaluate")):
        raise TypeError(f"{name} must be an instance of RetryPolicy, not {value!r}.")
    return value


def _executor(name: str, value: Any) -> Any:
    if value and not str(value).endswith(("CeleryExecutor", "LocalExecutor")):
        raise Unsupported(
            f"executor={value!r} is not supported: every task runs on a worker. "
            "Choose among workers with queue=."
        )
    return value


def _refused(instead: str) -> Callable[[str, Any], Any]:
    """Make the check for an argument that is not supported."""

    def check(name: str, value: Any) -> Any:
        if value:
            raise Unsupported(f"{name} is not supported. {instead}")
        return value

    return check


_FLAGS = (
    *("depends_on_past", "ignore_first_depends_on_past", "wait_for_downstream"),
    *("email_on_failure", "email_on_retry", "do_xcom_push", "multiple_outputs"),
)
CHECKS: Mapping[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(_FLAGS, flag),
    "retries": lambda name, value: min(max(0, whole_number(name, value or 0)), 10**9),
    "retry_delay": _delay,
    "max_retry_delay": _delay,
    "retry_exponential_backoff": _backoff,
    "retry_policy": _retry_policy,
    "execution_timeout": time_limit,
    "trigger_rule": _trigger_rule,
    "wait_for_past_depends_before_skipping": _refused("Use depends_on_past on the task before."),
    "queue": _text,
    "pool": _text,
    "pool_slots": lambda name, value: whole_number(name, value, least=1),
    "priority_weight": whole_number,
    "weight_rule": _weight_rule,
    "max_active_tis_per_dag": _most_at_once,
    "max_active_tis_per_dagrun": _most_at_once,
    "task_concurrency": _task_concurrency,
    "executor": _executor,
    "run_as_user": lambda name, value: value and _text(name, value),
    "resources": resources.check,
    "inlets": lambda name, value: as_list(value),
    "outlets": lambda name, value: as_list(value),
    "executor_config": lambda name, value: resources.check(name, value) or {},
}
