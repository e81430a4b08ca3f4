"""AirflowPlugin. Its macros reach templates; its web views and links have no place here."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from orchestrator.authoring import macros

with_listeners: list[type] = []


class AirflowPlugin:
    name: str | None = None
    macros: Sequence[Callable[..., Any]] = ()

    def __init_subclass__(cls) -> None:
        if getattr(cls, "listeners", None):
            with_listeners.append(cls)
        if cls.name and cls.macros:
            functions = {function.__name__: function for function in cls.macros}
            setattr(macros, cls.name, SimpleNamespace(**functions))


def load() -> None:
    """Import the modules that define plugins. Only a template that needs a macro pays for it."""
    if folder := os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER"):
        _load_from(Path(folder))


@cache
def _load_from(folder: Path) -> None:
    for file in sorted(folder.rglob("*.py")):
        if b"AirflowPlugin" in file.read_bytes():
            name = ".".join(file.relative_to(folder).with_suffix("").parts)
            import_module(name.removesuffix(".__init__"))
