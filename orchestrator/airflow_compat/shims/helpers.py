"""Airflow's helpers for templates, callables and log lines, which packages around it take."""

import inspect
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple, Self, TypeVar

import jinja2

from orchestrator.airflow_compat import versions
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.context.callables import determine_kwargs
from orchestrator.authoring.states import TriggerRule, WeightRule
from orchestrator.core.spec.dag import Dialect

T = TypeVar("T")

_CONTEXT_NAMES = (
    "dag_id",
    "task_id",
    "{date}",
    "try_number",
    "dag_run_id",
    "dag_owner",
    "dag_email",
)


def _context_variables() -> dict[str, dict[str, str]]:
    date = (
        "execution_date" if versions.dialect_for_caller() is Dialect.AIRFLOW_2 else "logical_date"
    )
    return {
        f"AIRFLOW_CONTEXT_{name.upper()}": {
            "default": f"airflow.ctx.{name}",
            "env_var_format": f"AIRFLOW_CTX_{name.upper()}",
        }
        for name in (each.format(date=date) for each in _CONTEXT_NAMES)
    }


def _seconds(option: str) -> timedelta | None:
    return timedelta(seconds=float(text)) if (text := conf.get("core", option)) else None


_WORKED_OUT: dict[str, Callable[[], object]] = {
    "AIRFLOW_VAR_NAME_FORMAT_MAPPING": _context_variables,
    "DEFAULT_OWNER": lambda: conf.get("operators", "default_owner"),
    "DEFAULT_QUEUE": lambda: conf.get("operators", "default_queue"),
    "DEFAULT_RETRIES": lambda: conf.getint("core", "default_task_retries"),
    "DEFAULT_RETRY_DELAY": lambda: _seconds("default_task_retry_delay"),
    "DEFAULT_TASK_EXECUTION_TIMEOUT": lambda: _seconds("default_task_execution_timeout"),
    "DEFAULT_TRIGGER_RULE": lambda: TriggerRule.ALL_SUCCESS,
    "DEFAULT_WEIGHT_RULE": lambda: WeightRule(conf.get("core", "default_task_weight_rule")),
}


def __getattr__(name: str) -> Any:
    """Work out the names whose values depend on the dialect or the environment."""
    if name not in _WORKED_OUT:
        raise AttributeError(name)
    return _WORKED_OUT[name]()


class KeywordParameters(NamedTuple):
    """The keyword arguments that a function takes, of those on offer."""

    kwargs: Mapping[str, Any]

    @classmethod
    def determine(
        cls, func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]
    ) -> Self:
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self.kwargs

    def serializing(self) -> Mapping[str, Any]:
        return self.kwargs


class CustomTTYColoredFormatter(logging.Formatter):
    """Takes a format with colorlog's fields, and leaves them empty: a task's log is no terminal."""

    def __init__(self, fmt: str | None = None, datefmt: str | None = None, **colours: Any) -> None:
        fields = re.findall(r"%\((\w+)\)s", fmt or "")
        super().__init__(fmt, datefmt, defaults=dict.fromkeys(fields, ""))


def partition(pred: Callable[[T], object], iterable: Iterable[T]) -> tuple[list[T], list[T]]:
    """The items for which the predicate is false, and those for which it is true."""
    parts: tuple[list[T], list[T]] = ([], [])
    for item in iterable:
        parts[bool(pred(item))].append(item)
    return parts


def parse_template_string(template_string: str) -> tuple[str | None, jinja2.Template | None]:
    if "{{" in template_string:
        return None, jinja2.Template(template_string)
    return template_string, None


def render_template_to_string(template: jinja2.Template, context: Mapping[str, Any]) -> str:
    return template.render(context)


def get_python_source(x: Any) -> str | None:
    return x if isinstance(x, str | None) else inspect.getsource(getattr(x, "func", x))


def get_email_address_list(addresses: str | Iterable[str]) -> list[str]:
    if isinstance(addresses, str):
        return [address.strip() for address in addresses.replace(";", ",").split(",")]
    if not isinstance(addresses, Iterable):
        raise TypeError("Give email addresses as text, or as a list.")
    return list(addresses)


def send_mime_email(
    e_from: str,
    e_to: str | list[str],
    mime_msg: Any,
    conn_id: str = "smtp_default",
    dryrun: bool = False,
) -> None:
    from orchestrator.operators.email.smtp import find_server

    if not dryrun:
        message = mime_msg.as_bytes(policy=mime_msg.policy.clone(linesep="\r\n"))
        find_server(conn_id).send(e_from, [e_to] if isinstance(e_to, str) else e_to, message)
