"""Asking the configured secrets backends, which come before the cluster's own values.

As in Airflow, a backend that raises is passed over. Its error is logged, and named again if the
secret is found nowhere. One that cannot be set up stops the search.
"""

import inspect
import json
import os
import pkgutil
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from orchestrator.authoring import current
from orchestrator.authoring.exceptions import (
    AirflowConfigException,
    AirflowSecretsBackendAccessDenied,
)
from orchestrator.authoring.logs import display_text, task_log
from orchestrator.core import limits
from orchestrator.core.connections import embedded_secrets
from orchestrator.core.connections.sensitive_values import SECRETS_BACKENDS, variable_secrets
from orchestrator.protocol.questions import Mask

# Tells those who trace a load that its result may be another next time.
AUDIT_EVENT = "orchestrator.secrets_backend"

_NOUNS = {"get_variable": "variable", "get_connection": "connection"}
# What backends are busy with, since one may look up its own credentials.
_under_way: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("under_way", default=())
_SETTING_UP = ("", "")
_instances: dict["Backend", Any] = {}
# Why the last search for a secret passed over a backend, by method and name.
failures: dict[tuple[str, str], str] = {}


class Backend(NamedTuple):
    """A backend as the environment names it."""

    setting: str
    path: str

    def load(self) -> Any:
        """Its instance, which is made once in each process."""
        sys.audit(AUDIT_EVENT)
        if self not in _instances:
            with _busy_with(_SETTING_UP):
                _instances[self] = self._instantiate()
        return _instances[self]

    def check(self) -> None:
        """Raise AirflowConfigException if it is named wrongly. It is not made, so calls nobody."""
        try:
            inspect.signature(self._find_class()).bind(**self._arguments())
        except TypeError as error:
            raise self._fault(f"does not take {self.setting}_KWARGS: {error}.") from None

    def _instantiate(self) -> Any:
        arguments, cls = self._arguments(), self._find_class()
        try:
            return cls(**arguments)
        except Exception as error:
            raise self._fault(f"cannot be set up: {_cause(error)}") from None

    def _find_class(self) -> Any:
        if home := os.environ.get("AIRFLOW_HOME"):
            plugins = os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER", f"{home}/plugins")
            sys.path += [folder for folder in (f"{home}/config", plugins) if folder not in sys.path]
        try:
            found = pkgutil.resolve_name(":".join(self.path.rsplit(".", 1)))
        except Exception as error:
            raise self._fault(f"cannot be imported: {_cause(error)}") from None
        if not callable(found):
            raise self._fault("is not a class.")
        return found

    def _arguments(self) -> dict[str, Any]:
        """Its keyword arguments, whose secrets are masked from now on."""
        name, single = f"{self.setting}_KWARGS", f"{self.setting}_KWARG__"
        try:
            text = os.environ.get(name) or _output_of(os.environ.get(f"{name}_CMD"))
            arguments = json.loads(os.path.expandvars(text).strip() or "{}")
        except (OSError, subprocess.CalledProcessError) as error:
            why = getattr(error, "strerror", None) or "its exit code is not 0"
            raise AirflowConfigException(f"{name}_CMD failed: {why}.") from None
        except ValueError as error:
            raise AirflowConfigException(f"{name} is not valid JSON: {error}.") from None
        if not isinstance(arguments, dict):
            raise AirflowConfigException(f"{name} must be a JSON object.")
        for variable in filter(lambda each: each.startswith(single), os.environ):
            arguments[variable.removeprefix(single).lower()] = os.environ[variable]
        mask(variable_secrets("", json.dumps(arguments)))
        return arguments

    def _fault(self, what: str) -> AirflowConfigException:
        return AirflowConfigException(f"{self.setting} names {self.path}, which {what}")


def configured() -> list[Backend]:
    """The workers' own backend first. The environment is searched after the first of these."""
    paths = ((setting, os.environ.get(setting, "").strip()) for setting in SECRETS_BACKENDS)
    return [Backend(setting, path) for setting, path in paths if path]


def search(method: str, name: str, in_environment: Callable[[], Any]) -> Any:
    """Find a Variable or a connection before the cluster is asked. None if it is not there."""
    backends, wanted = configured(), (method, name)
    if not backends or not {wanted, _SETTING_UP}.isdisjoint(_under_way.get()):
        return in_environment()
    failures.pop(wanted, None)
    with _busy_with(wanted):
        if (found := _ask(backends[0], method, name)) is None:
            found = in_environment()
        if found is None and backends[1:]:
            found = _ask(backends[1], method, name)
    return found


def why_missing(method: str, name: str) -> str | None:
    """The failure that may be why a secret was not found."""
    return failures.get((method, name))


def option(variable: str) -> str | None:
    """The value of the option whose key in the backend is in `variable`, an AIRFLOW__…_SECRET."""
    if not (backends := configured()):
        raise AirflowConfigException(f"{variable} is set, but {SECRETS_BACKENDS[-1]} is not.")
    instance = backends[-1].load()
    try:
        value = instance.get_config(os.environ[variable])
    except Exception as error:
        raise AirflowConfigException(
            f"The secrets backend failed on {variable}: {_cause(error)}"
        ) from None
    if value is None:
        task_log.warning("The secrets backend has no value for %s.", variable)
    return None if value is None else str(value)


def mask(secrets: list[str]) -> None:
    if secrets:
        current.supervisor().ask(Mask(tuple(secrets)))


def _ask(backend: Backend, method: str, name: str) -> Any:
    instance = backend.load()
    try:
        if method == "get_variable":
            return instance.get_variable(key=name)
        return instance.get_connection(conn_id=name) or None
    except NotImplementedError:  # it serves only the other kind
        return None
    except AirflowSecretsBackendAccessDenied:
        raise
    except Exception as error:
        failure = failures[method, name] = (
            f"The secrets backend {type(instance).__name__} failed on the {_NOUNS[method]} "
            f"{name!r}: {_cause(error)}"
        )
        task_log.error("%s The search goes on without it.", failure)
        return None


def _output_of(command: str | None) -> str:
    return subprocess.check_output(shlex.split(command), text=True) if command else ""


def _cause(error: Exception) -> str:
    is_ours = type(error).__module__.startswith("orchestrator.")
    text = str(error) if is_ours else f"{type(error).__name__}: {error}"
    line = " ".join(display_text(text, limits.REASON_CHARS).split())
    return f"{embedded_secrets.hide(line).rstrip('.: ')}."


@contextmanager
def _busy_with(work: tuple[str, str]) -> Iterator[None]:
    token = _under_way.set((*_under_way.get(), work))
    try:
        yield
    finally:
        _under_way.reset(token)
