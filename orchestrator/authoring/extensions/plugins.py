"""AirflowPlugin, and loading plugins. Of all that they offer, only macros are used."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.extensions.entry_points import registered
from orchestrator.authoring.templates import macros

defined: list[type["AirflowPlugin"]] = []


class AirflowPlugin:
    """The base of plugins. Defining a subclass registers it, and its macros."""

    name: str | None = None
    macros: Sequence[Callable[..., Any]] = ()

    def __init_subclass__(cls) -> None:
        defined.append(cls)
        if cls.name and cls.macros:
            functions = {function.__name__: function for function in cls.macros}
            setattr(macros, cls.name, SimpleNamespace(**functions))

    @classmethod
    def validate(cls) -> None:
        if not cls.name:
            raise AirflowException(f"The plugin {cls.__name__} needs a name.")

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        pass


class PluginSource(NamedTuple):
    """A file of the plugins folder, or an installed package's entry point."""

    place: str
    load: Callable[[], object]

    def try_load(self) -> BaseException | None:
        """Load it, and return its error if it has one, so that it is no obstacle to the others."""
        try:
            self.load()
        except (Exception, SystemExit) as error:
            return error
        return None


def folder() -> Path | None:
    """The plugins folder: the configured one, or else the one in AIRFLOW_HOME."""
    name = os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER")
    return Path(name) if name else home_folder()


def home_folder() -> Path | None:
    """`plugins` in AIRFLOW_HOME, if it holds a plugin. Beside DAG files it may be any package."""
    top = Path(os.environ.get("AIRFLOW_HOME", os.devnull), "plugins")
    return top if any(map(_defines_plugin, top.rglob("*.py"))) else None


def _defines_plugin(file: Path) -> bool:
    return file.is_file() and b"AirflowPlugin" in file.read_bytes()


def sources() -> Iterator[PluginSource]:
    """Everything that may define a plugin, the likeliest first."""
    if top := folder():
        if str(top) not in sys.path:
            sys.path.append(str(top))
        files = (file for file in sorted(top.rglob("*.py")) if file.is_file())
        for file in sorted(files, key=lambda file: not _defines_plugin(file)):
            yield PluginSource(str(file), partial(_import_file, top, file))
    for entry in registered("airflow.plugins"):
        yield PluginSource(entry.value, entry.load)


def macros_of(name: str) -> Any:
    """Load plugins until one has macros under this name, and return those.

    So only a template that needs a plugin's macros pays for loading it.
    """
    faults = []
    for source in sources():
        if fault := source.try_load():
            faults.append(f" {Path(source.place).name} cannot be imported: {fault!r}.")
        if hasattr(macros, name):
            return getattr(macros, name)
    # Jinja would replace the message of an AttributeError.
    kind = AirflowException if faults else AttributeError
    raise kind(f"There is no macro or plugin named {name!r}.{''.join(faults)}")


def _import_file(top: Path, file: Path) -> None:
    parts = file.relative_to(top).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    first = find_spec(parts[0]) if all(part.isidentifier() for part in parts) else None
    places = [first.origin, *(first.submodule_search_locations or ())] if first else []
    if any(place and Path(place).is_relative_to(top) for place in places):
        import_module(name)
        return
    # Its own name is another module's, or is none that can be imported.
    spec = spec_from_file_location(f"plugin_{name}", file)
    if spec and spec.loader and spec.name not in sys.modules:
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
