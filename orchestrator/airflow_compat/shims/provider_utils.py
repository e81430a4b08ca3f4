"""Small things that provider packages take from Airflow's core."""

import asyncio
import email
import hashlib
import inspect
import json
import os
import pkgutil
import re
import secrets
import socket
import string
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import cache, cached_property, partial
from getpass import getuser
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, ParamSpec, Protocol, Self, TypedDict, runtime_checkable

from yaml import YAMLError, dump, safe_dump, safe_load, safe_load_all

from orchestrator.airflow_compat.shims.utils import import_string
from orchestrator.authoring import current
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.extensions import policies
from orchestrator.authoring.graph import scope
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core import limits
from orchestrator.core.connections.sensitive_values import is_sensitive

# Passed on as they are.
__all__ = [
    "Literal",
    "ParamSpec",
    "Protocol",
    "Self",
    "TypedDict",
    "YAMLError",
    "cache",
    "cached_property",
    "dump",
    "getuser",
    "runtime_checkable",
    "safe_dump",
    "safe_load",
    "safe_load_all",
]

MAX_XCOM_SIZE = limits.XCOM_BYTES
md5 = partial(hashlib.md5, usedforsecurity=False)


class BaseAsyncOperator(BaseOperator):
    """The base of operators whose work is a coroutine, `aexecute`."""

    async def aexecute(self, context: Any) -> Any:
        raise NotImplementedError(f"{self.task_type} has no aexecute() method.")

    def execute(self, context: Any) -> Any:
        return asyncio.run(self.aexecute(context))


class AirflowJsonEncoder(json.JSONEncoder):
    """A JSON encoder that also takes dates and decimals."""

    def default(self, o: Any) -> Any:
        if isinstance(o, date):
            return o.isoformat()
        return float(o) if isinstance(o, Decimal) else super().default(o)


def redact(value: Any, name: str | None = None, max_depth: int | None = None) -> Any:
    """Hide secrets: by their name, and by value where this process has been given them."""
    if value and name and is_sensitive(name):
        return "***"
    if isinstance(value, Mapping):
        return {key: redact(item, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"(?<=://)[^/@\s]+(?=@)", "***", current.redacted(value))
    return value


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    dag = dag or scope.current_dag(task_group)
    if dag is None or scope.unmapping:
        return task_id
    prefix = (task_group or scope.current_group(dag)).child_id("")
    return str(dag._numbering.free(task_id, prefix))


def pod_mutation_hook(pod: Any) -> None:
    for mutate in policies.functions_named("pod_mutation_hook"):
        mutate(pod)


def get_kerberos_principal(principal: str | None) -> str:
    configured = conf.get("kerberos", "principal", fallback="airflow")
    return principal or str(configured).replace("_HOST", socket.getfqdn())


def renew_from_kt(principal: str | None, keytab: str, exit_on_fail: bool = True) -> int:
    """Get a Kerberos ticket from a keytab, and return the exit code of `kinit`."""
    kinit = conf.get("kerberos", "kinit_path", fallback="kinit")
    options = ["-k", "-t", keytab, "-c", conf.get("kerberos", "ccache")]
    code = subprocess.run([kinit, *options, "--", get_kerberos_principal(principal)]).returncode
    if code and exit_on_fail:
        raise AirflowException(f"kinit exited with code {code}.")
    return code


def add_deprecated_classes(moved: dict[str, dict[str, str]], package: str, **_: Any) -> None:
    """Serve old paths. `moved` has, for each old module of the package, where its names went."""
    for short, names in moved.items():
        path = package if short == package else f"{package}.{short}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module)["__getattr__"] = partial(_moved_name, path, names)


def _moved_name(module: str, names: dict[str, str], name: str) -> Any:
    """The `__getattr__` of a deprecated module, which finds each name in its new place."""
    if name in names:
        return import_string(names[name])
    if "*" in names and not name.startswith("__"):
        return getattr(import_module(names["*"]), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def build_mime_message(
    mail_from: str,
    to: Any,
    subject: str,
    html_content: str,
    files: list[str] | None = None,
    cc: Any = None,
    bcc: Any = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    custom_headers: dict[str, Any] | None = None,
) -> tuple[Any, list[str]]:
    from orchestrator.operators.email.message import build_message, parse_addresses

    named = {"From": mail_from, "To": to, "Cc": cc}
    people = {header: parse_addresses(addresses) for header, addresses in named.items()}
    message = build_message(
        people=people,
        subject=subject,
        html=html_content,
        files=files or (),
        subtype=mime_subtype,
        charset=mime_charset,
        headers=custom_headers or {},
    )
    recipients = people["To"] + people["Cc"] + parse_addresses(bcc)
    return email.message_from_bytes(message), [address for _, address in recipients]


def convert_camel_to_snake(camel_str: str) -> str:
    return re.sub(r"(?<!^)([A-Z]+)", r"_\1", camel_str).lower()


def validate_key(k: str, max_length: int = limits.ID_LENGTH) -> None:
    if not (len(k) <= max_length and re.fullmatch(r"[\w.-]+", k)):
        raise AirflowException(
            f"{k!r} must be at most {max_length} letters, digits, dashes, dots and underscores."
        )


def iter_namespace(ns: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(ns.__path__, f"{ns.__name__}.")


def qualname(o: Any, use_qualname: bool = False) -> str:
    named = o if hasattr(o, "__qualname__") else type(o)
    name = named.__qualname__ if use_qualname or not inspect.isroutine(o) else named.__name__
    return str(name) if named.__module__ == "builtins" else f"{named.__module__}.{name}"


@contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in new_env_variables}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(choices) for _ in range(length))


def to_boolean(astring: str | None) -> bool:
    return (astring or "").strip().lower() in ("true", "t", "yes", "y", "1", "on")
