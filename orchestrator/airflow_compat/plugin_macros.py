"""Serves a plugin's macros to Python code, as the module `airflow.macros.PLUGIN`."""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

from orchestrator.authoring.extensions import plugins

PACKAGES = ("airflow.macros", "airflow.sdk.execution_time.macros")


class _MacrosLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(vars(plugins.macros_of(module.__name__.rpartition(".")[2])))


def spec_of(path: str) -> ModuleSpec | None:
    """The module at this path, if it is that of a plugin with macros."""
    package, _, name = path.rpartition(".")
    try:
        found = package in PACKAGES and plugins.macros_of(name)
    except AttributeError:
        return None
    return ModuleSpec(path, _MacrosLoader()) if isinstance(found, SimpleNamespace) else None
