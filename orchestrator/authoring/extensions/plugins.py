"""AirflowPlugin, and finding and loading plugins: the worker's first, and then the bundle's."""

import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from orchestrator import registry
from orchestrator.authoring.exceptions import AirflowException, AirflowTaskTimeout
from orchestrator.authoring.extensions import page_stand_ins
from orchestrator.authoring.extensions.entry_points import PLUGINS, registered
from orchestrator.authoring.templates import macros
from orchestrator.config.chosen_plugins import is_chosen

_MAY_DEFINE_ONE = re.compile(rb"AirflowPlugin|\bclass\s+\w+\s*\([^)]*Plugin")


class AirflowPluginException(Exception):
    """A plugin cannot be used."""


class AirflowPlugin:
    """The base of plugins. Defining a subclass makes its macros available."""

    name: str | None = None
    source: str | None = None
    macros: Sequence[Callable[..., Any]] = ()
    listeners: Sequence[Any] = ()
    hook_lineage_readers: Sequence[Any] = ()
    operator_extra_links: Sequence[Any] = ()
    global_operator_extra_links: Sequence[Any] = ()
    priority_weight_strategies: Sequence[Any] = ()
    timetables: Sequence[Any] = ()
    deadline_references: Sequence[Any] = ()

    def __init_subclass__(cls) -> None:
        if cls.name and cls.macros and cls.name not in _by_name:
            functions = {function.__name__: function for function in cls.macros}
            setattr(macros, cls.name, SimpleNamespace(**functions))

    @classmethod
    def validate(cls) -> None:
        if not cls.name:
            raise AirflowPluginException(f"The plugin {cls.__name__} needs a name.")

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Runs once in each process that loads the plugin."""


class Loaded(NamedTuple):
    """What came of loading a source. Its error is no obstacle to the other sources."""

    plugins: list[AirflowPlugin]
    hidden: list[str]  # the names of those left out, as another plugin has that name
    error: BaseException | None


_by_place: dict[str, Loaded] = {}
_by_name: dict[str, AirflowPlugin] = {}
_homes: list[str] = []  # of bundles
_searched: list[str] | None = None  # those that there were at the last search


class PluginSource(NamedTuple):
    """A file of a plugins folder, or an installed package's entry point."""

    place: str
    fetch: Callable[[], object]  # returns a module, or a plugin's class
    is_likely: bool = True  # to define a plugin. The other files hold operators and helpers.

    @property
    def is_installed(self) -> bool:
        return not self.place.endswith(".py")

    def load(self) -> Loaded:
        """Import it, and call `on_load` of its plugins. Only the first call does anything."""
        if self.place not in _by_place:
            found = _by_place[self.place] = Loaded([], [], None)
            try:
                for kind in _classes_in(self.fetch()):
                    self._register(kind, found)
            except (Exception, SystemExit, AirflowTaskTimeout) as error:
                _by_place[self.place] = found._replace(error=error)
            page_stand_ins.withdraw()
        return _by_place[self.place]

    def _register(self, kind: type[AirflowPlugin], found: Loaded) -> None:
        kind.validate()
        if (name := str(kind.name)) not in _by_name:
            plugin = kind()
            plugin.source = self.place
            plugin.on_load()
            found.plugins.append(_by_name.setdefault(name, plugin))
        elif type(_by_name[name]) is not kind:
            found.hidden.append(name)


def _classes_in(found: object) -> list[type[AirflowPlugin]]:
    values = vars(found).values() if isinstance(found, ModuleType) else [found]
    classes = [v for v in values if isinstance(v, type) and issubclass(v, AirflowPlugin)]
    # A base that a named plugin extends needs no name of its own.
    bases = {base for kind in classes if kind.name for base in kind.__mro__[1:]}
    return [kind for kind in classes if kind.name or kind not in {AirflowPlugin, *bases}]


def loaded() -> list[AirflowPlugin]:
    """Return the plugins, which are loaded at the first call. One that fails to is left out."""
    global _searched
    if _searched != _homes:
        _searched = list(_homes)
        for source in likely_sources():
            source.load()
    return in_use()


def in_use() -> list[AirflowPlugin]:
    """The plugins that have been loaded so far."""
    return list(_by_name.values())


def is_of_worker(plugin: AirflowPlugin) -> bool:
    place = str(plugin.source)
    return any(entry.value == place for entry in _OF_WORKER) or any(
        Path(place).is_relative_to(folder) for folder in _WORKER_FOLDERS
    )


def _is_of_plugin(frame: FrameType) -> bool:
    """Whether code is in a plugins folder, or in a package that has a plugin."""
    module, file = f"{frame.f_globals.get('__name__')}.", Path(frame.f_code.co_filename)
    packages = (entry.module.partition(".")[0] for entry in _INSTALLED)
    in_package = any(module.startswith(f"{name}.") for name in packages if name != "airflow")
    return in_package or any(map(file.is_relative_to, _folders()))


def _folders() -> list[Path]:
    return [*dict.fromkeys([*(Path(home, "plugins") for home in _homes), *_configured_folders()])]


def add_bundle(home: str) -> None:
    """Look for plugins in the `plugins` folder of this bundle too."""
    if home not in _homes:
        _homes.append(home)


def likely_sources() -> list[PluginSource]:
    return [source for source in sources() if source.is_likely]


def sources() -> Iterator[PluginSource]:
    """Everything that may define a plugin. Of two plugins with one name, the first counts."""
    for folder in _WORKER_FOLDERS:
        yield from _files_in(folder)
    for entry in _INSTALLED:
        yield PluginSource(entry.value, entry.load, is_chosen(entry.value))
    for folder in _folders():
        if folder not in _WORKER_FOLDERS:
            yield from (each for each in _files_in(folder) if not _is_copy(folder, each.place))


def _is_copy(top: Path, place: str) -> bool:
    """Whether the worker has the same file, as when `run` works on a copy of AIRFLOW_HOME."""
    twins = (folder / Path(place).relative_to(top) for folder in _WORKER_FOLDERS)
    return any(twin.is_file() and twin.read_bytes() == Path(place).read_bytes() for twin in twins)


def _configured_folders() -> list[Path]:
    if name := os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER"):
        return [Path(name)]
    return [Path(home, "plugins")] if (home := os.environ.get("AIRFLOW_HOME")) else []


def _files_in(top: Path) -> list[PluginSource]:
    if not (files := [file for file in sorted(top.rglob("*.py")) if file.is_file()]):
        return []
    found = [
        PluginSource(str(file), partial(_import_file, top, file), _may_define_one(file))
        for file in registry.without_ignored(top, files)
    ]
    # Beside DAG files, a folder of that name may be any package.
    if str(top) not in sys.path and not any(source.is_likely for source in found):
        return []
    return sorted(found, key=lambda source: not source.is_likely)


def _may_define_one(file: Path) -> bool:
    return file.is_file() and bool(_MAY_DEFINE_ONE.search(file.read_bytes()))


def macros_of(name: str) -> Any:
    """Load plugins until one has macros under this name, and return those.

    So only a template that needs a plugin's macros pays for loading it.
    """
    faults = []
    for source in sorted(sources(), key=lambda source: not source.is_likely):
        if fault := source.load().error:
            faults.append(f" {Path(source.place).name} cannot be imported: {fault!r}.")
        if hasattr(macros, name):
            return getattr(macros, name)
    # Jinja would replace the message of an AttributeError.
    kind = AirflowException if faults else AttributeError
    raise kind(f"There is no macro or plugin named {name!r}.{''.join(faults)}")


def _import_file(top: Path, file: Path) -> ModuleType | None:
    if str(top) not in sys.path:
        sys.path.append(str(top))
    parts = file.relative_to(top).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    first = find_spec(parts[0]) if all(part.isidentifier() for part in parts) else None
    places = [first.origin, *(first.submodule_search_locations or ())] if first else []
    if any(place and Path(place).is_relative_to(top) for place in places):
        return import_module(name)
    # Its own name is another module's, or is none that can be imported.
    spec = spec_from_file_location(f"plugin_{zlib.crc32(bytes(top)):08x}_{name}", file)
    if not (spec and spec.loader):
        return None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


# Looked for once, as Airflow does when it starts, so that an attempt pays nothing.
_OF_WORKER, _REQUIRED = registered(PLUGINS)
_INSTALLED = _OF_WORKER + _REQUIRED
_WORKER_FOLDERS = [folder for folder in _configured_folders() if folder.is_dir()]
# Before a bundle's folders, so that its modules do not hide those that these plugins import.
sys.path += [str(folder) for folder in _WORKER_FOLDERS if str(folder) not in sys.path]
page_stand_ins.FINDER.install(_is_of_plugin)
ANY_INSTALLED = any(is_chosen(entry.value) for entry in _INSTALLED) or any(
    _may_define_one(file) for folder in _WORKER_FOLDERS for file in folder.rglob("*.py")
)
