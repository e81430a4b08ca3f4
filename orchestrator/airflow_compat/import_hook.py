"""The import hook that serves `airflow.*` from the tables in `names/`.

Provider packages are left to Python's own finder, and a few of their modules are then patched.
Nothing else of an installed Airflow is used. What Airflow has and the tables lack is served by
`stand_ins`.
"""

import dis
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

from orchestrator.airflow_compat import (
    plugin_macros,
    probes,
    provider_patches,
    stand_ins,
    unsupported,
    versions,
)
from orchestrator.airflow_compat.names import catalog, lookup
from orchestrator.authoring import current
from orchestrator.authoring.tasks.arguments import removed_in_3
from orchestrator.core import providers
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.dag import Dialect

_PROVIDERS = "airflow.providers."


class AirflowModule(ModuleType):
    """A module such as `airflow.models`, which looks up each of its names on first use."""

    def __getattr__(self, name: str) -> Any:
        module, names = self.__name__, lookup.names_of(self.__name__)
        path = f"{module}.{name}"
        if name == "__all__":
            offered = names if module in lookup.modules() else catalog.own_names(module)
            return [each for each in offered if each[0] != "_" and not _removed(module, each)]
        if path == "airflow.__version__":
            return versions.for_caller()
        if name.startswith("__"):
            raise AttributeError(name)
        if (location := lookup.location_of(module, name)) and not _removed(module, name):
            value = lookup.fetch(location)
            if _is_constant(module, name):
                setattr(self, name, value)
            return value
        if path in lookup.modules() or path in lookup.ALIASES or lookup.installed_folders(path):
            return import_module(lookup.ALIASES.get(path, path))
        if not location and plugin_macros.spec_of(path):
            return import_module(path)
        moved = unsupported.MOVED.get(module.removeprefix("airflow."))
        if moved and hasattr(new_home := import_module(_PROVIDERS + moved), name):
            return getattr(new_home, name)
        if not location and (value := _from_catalog(module, name)) is not stand_ins.MISSING:
            return value
        # Python would replace the message of an AttributeError in `from … import …`.
        kind = ImportError if _is_importing(sys._getframe(1)) else AttributeError
        raise kind(_no_such_name(module, name))

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `decorators.task_group` must not hide the decorator.
        if not (isinstance(value, AirflowModule) and name in lookup.names_of(self.__name__)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *lookup.names_of(self.__name__)]


def _from_catalog(module: str, name: str) -> Any:
    """What the importer gets for a name that the tables lack, or MISSING."""
    frame = probes.importer()
    value = stand_ins.find(module, name, _versions_for(frame))
    if value is stand_ins.MISSING:
        path = f"{module}.{name}"
        return import_module(path) if _is_catalogued(path, frame) else value
    if probes.is_probing(frame):
        value = stand_ins.find(module, name, [versions.dialect_for_caller()])
        return stand_ins.MISSING if isinstance(value, stand_ins.StandIn) else value
    return value


def _is_catalogued(module: str, frame: FrameType) -> bool:
    """Whether the importer gets a module that the tables lack."""
    return catalog.has_module(module, _versions_for(frame)) and not probes.is_probing(frame, module)


def _versions_for(frame: FrameType) -> Sequence[Dialect]:
    """The versions whose names the importer may have, the likelier first.

    Dialect 2 may be a guess, and a library may be older than the file that uses it.
    """
    if versions.dialect_for_caller() is Dialect.AIRFLOW_2:
        return catalog.BOTH[::-1]
    is_library = "-packages/" in frame.f_code.co_filename
    return catalog.BOTH if is_library else (Dialect.AIRFLOW_3,)


def _is_constant(module: str, name: str) -> bool:
    """Whether the name's value may be cached. The others depend on which file asks."""
    if name == "AIRFLOW_VAR_NAME_FORMAT_MAPPING":
        return False
    return module not in (
        "airflow.settings",
        "airflow.configuration",
        "airflow.version",
    ) and not unsupported.instead_of_removed(module, name)


def _removed(module: str, name: str) -> str | None:
    """What to use instead, if the file follows Airflow 3 and that has removed the name."""
    if current.dialect() is Dialect.AIRFLOW_2:
        return None
    return unsupported.instead_of_removed(module, name)


def _is_importing(frame: FrameType) -> bool:
    """Whether the frame is running a `from … import …` statement."""
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_FROM"]


def _no_such_name(module: str, name: str) -> str:
    """The error message for a name that the module lacks, with the best hint that we have."""
    path, home = f"{module}.{name}", lookup.import_path_of(name)
    if lookup.location_of(module, name) and (instead := _removed(module, name)):
        newer = home and home != module and instead.endswith("path")
        return removed_in_3(path, f"import it from {home}" if newer else instead)
    if home:
        return f"{module} has no {name!r}. Import it from {home}."
    if name in catalog.names_in(module):
        return _withheld(path)
    names = {*lookup.names_of(module), *lookup.children(module), *catalog.names_in(module)}
    hint = did_you_mean(name, sorted(names))
    return (not hint and _missing_provider(path)) or f"{module} has no {name!r}.{hint}"


def _no_such_module(path: str) -> str:
    """The error message for a missing module, with the best hint that we have."""
    if catalog.has_module(path):
        return _withheld(path)
    if path == "airflow.example_dags":
        return f"{path} is not installed. Copy what you need of Airflow's examples."
    parent, _, name = path.rpartition(".")
    hint = did_you_mean(name, lookup.children(parent)).replace(" '", f" '{parent}.")
    if provider := _missing_provider(path):
        return provider + hint
    return f"There is no module {path}.{hint}"


def _missing_provider(path: str) -> str | None:
    """The error message for a path that belongs to a provider package, if this one does."""
    if not path.startswith(_PROVIDERS) or path.startswith(lookup.STANDARD):
        return None
    provider = providers.of_module(path)
    if _is_installed(provider):
        return f"The installed {providers.PREFIX}{provider} has no {path}."
    if provider not in providers.KNOWN and (hint := did_you_mean(provider, providers.KNOWN)):
        return f"There is no provider {provider!r}.{hint}"
    return providers.not_installed(path, provider)


def _is_installed(provider: str) -> bool:
    return bool(lookup.installed_folders(_PROVIDERS + provider.replace("-", ".")))


def _withheld(path: str) -> str:
    """The error message for what Airflow has, but not for this importer."""
    module, _, name = path.rpartition(".")
    newest = Dialect.AIRFLOW_3
    in_3 = catalog.has_module(path, [newest]) or catalog.definition_of(module, name, newest)
    if current.dialect() is newest and not in_3:
        return removed_in_3(path, "do without it")
    return f"{path} is not supported. {unsupported.advice_for(path)}"


class _PatchingLoader(SourceFileLoader):
    """Loads a provider's module, and then applies our patches to it."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        provider_patches.patch(module)


class _RemovedModuleLoader(Loader):
    """Makes a stand-in for a module that the installed provider has removed."""

    def exec_module(self, module: ModuleType) -> None:
        provider_patches.patch(module)


def _patched_spec(fullname: str, path: Sequence[str] | None) -> ModuleSpec | None:
    if spec := PathFinder.find_spec(fullname, path):
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PatchingLoader(fullname, spec.loader.path)
        return spec
    if fullname in provider_patches.RESTORED and _is_installed(providers.of_module(fullname)):
        return ModuleSpec(fullname, _RemovedModuleLoader(), is_package=True)
    return None


def _has_stand_in(module: str) -> bool:
    is_provider = module.startswith(_PROVIDERS) and not module.startswith(lookup.STANDARD)
    if is_provider or not module.startswith("airflow."):
        return False
    only_asks = sys._getframe(3).f_code.co_name == "find_spec"  # as `importlib.util` does
    return not only_asks and _is_catalogued(module, probes.importer())


class _AirflowFinder(MetaPathFinder, Loader):
    """Finds the modules that we serve. It is first in line, so an installed Airflow loses."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith("airflow"):
            return None
        if fullname in provider_patches.PATCHED and fullname not in lookup.modules():
            return _patched_spec(fullname, path)
        if fullname not in lookup.modules() and not _has_stand_in(fullname):
            return plugin_macros.spec_of(fullname)
        spec = ModuleSpec(fullname, self, is_package=True)
        spec.submodule_search_locations = lookup.installed_folders(fullname)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return AirflowModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "airflow.sdk":
            vars(module)["__version__"] = versions.OF_TASK_SDK

    def find_distributions(self, context: Any = None) -> list[Any]:
        return versions.distributions(getattr(context, "name", None))


class _MissingModuleExplainer(MetaPathFinder):
    """Says why an `airflow.*` module is missing. It is last in line."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        # `importlib.util.find_spec` only asks, and expects None.
        if fullname.startswith("airflow.") and sys._getframe(2).f_code.co_name != "find_spec":
            raise ModuleNotFoundError(_no_such_module(fullname), name=fullname)


_FINDER, _EXPLAINER = _AirflowFinder(), _MissingModuleExplainer()


def install() -> None:
    """Make `airflow` importable in this process. A second call does nothing."""
    if _FINDER in sys.meta_path:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == "airflow"]:
        del sys.modules[name]
    sys.meta_path[:] = [_FINDER, *sys.meta_path, _EXPLAINER]
