"""Airflow's `conf`, read from AIRFLOW__SECTION__KEY in the environment."""

import json
import os
import pkgutil
import shlex
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.config.airflow_defaults import MOVED, default_of, options_of
from orchestrator.authoring.exceptions import AirflowConfigException
from orchestrator.core import booleans
from orchestrator.core.connections.sensitive_values import is_sensitive
from orchestrator.protocol.questions import Mask

_REQUIRED: Any = object()
_ALSO_SENSITIVE = ("sql_alchemy_conn", "broker_url", "result_backend", "fernet_key")


class Configuration:
    """The class of `conf`. An option comes from the environment, or else from a default."""

    def get(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._convert(section, key, fallback, str, "text")

    def get_mandatory_value(self, section: str, key: str, **options: Any) -> Any:
        return self.get(section, key, **options)

    def getboolean(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._convert(section, key, fallback, booleans.parse, "true or false")

    def getint(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._convert(section, key, fallback, int, "a whole number")

    def getfloat(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._convert(section, key, fallback, float, "a number")

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return self._convert(section, key, fallback, json.loads, "JSON")

    def getlist(
        self, section: str, key: str, delimiter: str = ",", fallback: Any = _REQUIRED, **_: Any
    ) -> Any:
        def items(text: str) -> list[str]:
            return [item.strip() for item in text.split(delimiter) if item.strip()]

        return self._convert(section, key, fallback, items, "a list")

    def getimport(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        path = self.get(section, key, fallback)
        try:
            return pkgutil.resolve_name(path) if path else None
        except (ImportError, AttributeError, ValueError) as error:
            name = _variable(section, key)
            raise AirflowConfigException(f"{name} names {path!r}: {error}") from None

    def has_option(self, section: str, option: str) -> bool:
        return _look_up(section, option) is not None

    def has_section(self, section: str) -> bool:
        return self.getsection(section) is not None

    def getsection(self, section: str) -> dict[str, Any] | None:
        prefix = _variable(section, "")
        keys = [name.removeprefix(prefix).lower() for name in os.environ if name.startswith(prefix)]
        keys += options_of(section.lower())
        return {key: _guess_type(self.get(section, key)) for key in keys} or None

    def __getitem__(self, section: str) -> dict[str, str]:
        return {key: self.get(section, key) for key in self.getsection(section) or ()}

    def set(self, section: str, option: str, value: str) -> None:
        os.environ[_variable(section, option)] = value

    def _convert(
        self, section: str, key: str, fallback: Any, convert: Callable[[str], Any], kind: str
    ) -> Any:
        text = _look_up(section, key)
        if text is None and fallback is _REQUIRED:
            from orchestrator.authoring.config.installed_providers import default_setting

            text = default_setting(section.lower(), key.lower())
        if text is None and isinstance(fallback, str) and convert in (booleans.parse, int, float):
            text = fallback  # such as "False", which Airflow converts too
        if text is None:
            if fallback is _REQUIRED:
                raise AirflowConfigException(
                    f"[{section}] {key} is not configured. Set {_variable(section, key)}."
                )
            return fallback
        try:
            return convert(text)
        except ValueError:
            raise AirflowConfigException(f"{_variable(section, key)} must be {kind}.") from None


def _variable(section: str, key: str) -> str:
    """The name of the environment variable that sets an option."""
    return f"AIRFLOW__{section.replace('.', '_')}__{key}".upper()


def _look_up(section: str, key: str) -> str | None:
    """An option's text, or None. A sensitive value is also masked in the task's log."""
    name = _variable(section, key)
    text = os.environ.get(name)
    if is_sensitive(key) or key.lower() in _ALSO_SENSITIVE:
        if text is None and (command := os.environ.get(f"{name}_CMD")):
            text = subprocess.check_output(shlex.split(command), text=True).strip()
        if text is None and os.environ.get(f"{name}_SECRET"):
            text = secrets_search.option(f"{name}_SECRET")
        if text:
            current.supervisor().ask(Mask((text,)))
    if text is not None:
        return text
    option = section.lower(), key.lower()
    return _look_up(MOVED[option], key) if option in MOVED else default_of(*option)


def _guess_type(text: str) -> object:
    for convert in (int, float, booleans.parse):
        with suppress(ValueError):
            return convert(text)
    return text


conf = Configuration()
