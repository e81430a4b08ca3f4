"""Stand-ins for what a plugin builds its pages with, such as Flask, which Airflow brings along.

The pages are never served. These let the rest of the plugin load: its macros and its listeners.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import FrameType, FunctionType, ModuleType
from typing import Any, NoReturn

from orchestrator.authoring.exceptions import Unsupported

_PACKAGES = frozenset(
    {"flask", "flask_admin", "flask_appbuilder", "flask_babel", "flask_login", "flask_wtf"}
    | {"werkzeug", "wtforms"}
)
_OF_AIRFLOW = (
    "airflow.www.",
    "airflow.www_rbac.",
    "airflow.api_fastapi.",
    "airflow.api_connexion.",
)
_IMPORTING = ("importlib", "_frozen_importlib", "orchestrator.runtime.tracing.")
_LOADING = ("<module>", "__init__", "on_load")


class _Part:
    """Anything of those packages. It takes every use that defines a page, and no other."""

    _path = ""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Takes what a view or a form that derives from one is given."""

    def _refuse(self, *args: Any) -> NoReturn:
        package = self._path.partition(".")[0]
        advice = "The pages cannot be extended."
        if package != "airflow":
            advice = f"For any other use, add {package} to requirements.txt."
        raise Unsupported(f"{self._path} serves only to let a plugin's views load. {advice}")

    __str__ = __iter__ = __int__ = __float__ = __fspath__ = __contains__ = _refuse

    def __bool__(self) -> bool:
        return FINDER.is_plugin_loading() or self._refuse()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not FINDER.is_plugin_loading():
            self._refuse()
        is_decorating = len(args) == 1 and isinstance(args[0], FunctionType | type)
        return args[0] if is_decorating else self

    def __getattr__(self, name: str) -> "_Part":
        if name.startswith("_"):
            raise AttributeError(name)
        return _part(f"{self._path}.{name}")

    def __getitem__(self, item: object) -> "_Part":
        return self

    __or__ = __ror__ = __add__ = __radd__ = __getitem__

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (type(self._path.rpartition(".")[2], (_Part,), {"_path": self._path}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False


def _part(path: str) -> _Part:
    FINDER.is_used = True
    part = _Part()
    part._path = path
    return part


def _caller() -> FrameType:
    """The frame that has called the function which asks, perhaps by an import."""
    frame = sys._getframe(2)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_IMPORTING):
        frame = frame.f_back
    return frame


class _Module(ModuleType):
    def __getattr__(self, name: str) -> _Part:
        if name.startswith("__"):
            raise AttributeError(name)
        if not FINDER.is_of_plugin(_caller()):
            raise ModuleNotFoundError(f"No module named {self.__name__!r}", name=self.__name__)
        return _part(f"{self.__name__}.{name}")


class _Finder(MetaPathFinder, Loader):
    """Serves a package that is not installed, if the top level of a plugin's module imports it."""

    is_used = False
    is_of_plugin: Callable[[FrameType], bool]

    def install(self, is_of_plugin: Callable[[FrameType], bool]) -> None:
        self.is_of_plugin = is_of_plugin
        sys.meta_path.append(self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] not in _PACKAGES or path:
            return None
        importer = _caller()
        if importer.f_code.co_name == "<module>" and self.is_of_plugin(importer):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self.is_used = True
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass

    def is_plugin_loading(self) -> bool:
        frame: FrameType | None = sys._getframe(1)
        while frame and not (frame.f_code.co_name in _LOADING and self.is_of_plugin(frame)):
            frame = frame.f_back
        return frame is not None


FINDER = _Finder()


def covers(path: str) -> bool:
    """Whether a plugin gets a stand-in for a module or a name, if it is missing."""
    return path.partition(".")[0] in _PACKAGES or path.startswith(_OF_AIRFLOW)


def for_airflows(path: str) -> _Part | None:
    """A stand-in for a part of Airflow's own web server, if it is a plugin that imports it."""
    return _part(path) if covers(path) and FINDER.is_plugin_loading() else None


def withdraw() -> None:
    """Hide the packages again, so that a library which can do without them does."""
    if FINDER.is_used:
        for name in [name for name, module in sys.modules.items() if type(module) is _Module]:
            del sys.modules[name]
