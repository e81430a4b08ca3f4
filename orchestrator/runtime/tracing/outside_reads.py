"""Noticing that a DAG file, as it loads, reads something beyond its bundle.

Such a file may build another graph next time, so it is loaded again before each run. A false alarm
costs only that load, so what cannot be seen into counts: a child process, a library's native code.
"""

# ruff: noqa: PTH100, PTH120

import builtins
import importlib
import os
import re
import site
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.config import settings
from orchestrator.core.spec.dag import Reads
from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import GetVariable, Mask, Question, SetVariable
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.tracebacks import OUR_FOLDER
from orchestrator.runtime.tracing.clock_use import clock_shapes_graph
from orchestrator.runtime.tracing.wrapping import wrapped

T = TypeVar("T")

_PATH_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect"})
_OUTSIDE_EVENTS = frozenset(
    {"socket.connect", "socket.sendto", "socket.getaddrinfo", secrets_search.AUDIT_EVENT}
)
_PROCESS_EVENTS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"})
# What libraries read of the machine itself.
_SYSTEM = (
    *(
        "/usr/lib/",
        "/usr/share/",
        "/lib/",
        "/proc/",
        "/sys/",
        "/dev/null",
        "/dev/urandom",
        "/etc/ssl/",
        "/etc/pki/",
    ),
    *("/etc/localtime", "/etc/timezone", "/etc/os-release", "/etc/mime.types"),
)
_SITE_NAMES = ("/site-packages", "/dist-packages")
_ONLY_PASS_ON = ("os", "posixpath", "collections.abc", "string")
_NOTHING_TO_READ = os.O_WRONLY | os.O_EXCL | os.O_TRUNC
_ALWAYS_THE_SAME = frozenset({"AIRFLOW_HOME", "AIRFLOW__CORE__DAGS_FOLDER"})
# These have native code, which reads neither files nor sockets by itself.
_ONLY_COMPUTE = frozenset(
    {
        *("cffi", "charset", "cryptography", "greenlet", "markupsafe", "msgspec"),
        *("numpy", "orjson", "pendulum", "pydantic", "regex", "rpds", "ruamel"),
        *("simplejson", "sqlalchemy", "wrapt", "yaml"),
    }
)
_NO_SETTINGS = _ONLY_COMPUTE | {"airflow", "orchestrator", "dateutil", "psycopg2", "requests"}


class _OfPlugin(NamedTuple):
    """What loading one plugin has done."""

    packages: set[str]  # the users' and its own, which it was the first to import
    imported: set[str]
    found: set[Reads]
    executed: set[str]


class OutsideReadTracer:
    """Records what a loading file reads. It stands in for the supervisor, to see the questions."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._supervisor = bundle, current.supervisor()
        self._found: set[Reads] = set()
        self._is_on = False
        self._importing = 0  # how many imports of libraries are under way
        self._native: set[str] = set()
        self._executed: set[str] = set()  # the bundle's files
        self._imported: set[str] = set()  # top-level packages
        self._of_plugins: list[_OfPlugin] = []
        sys.addaudithook(self._audit)
        self._search_path: set[str] = set()
        self._inside = (*machine_folders(), f"{bundle.home}/")

    def reads(self) -> Reads | None:
        """The least predictable kind of thing that the file has read, or None."""
        for plugin in reversed(self._of_plugins):  # each can have imported only earlier ones
            if plugin.packages & self._imported:
                self._imported |= plugin.imported
                self._found |= plugin.found
                self._executed |= plugin.executed
        if Reads.OUTSIDE not in self._found and clock_shapes_graph(self._executed):
            return Reads.OUTSIDE
        return next((kind for kind in reversed(Reads) if kind in self._found), None)

    @contextmanager
    def watching_plugin(self, place: str) -> Iterator[None]:
        """Watch a plugin load ahead of the file. Its reads count if the file imports its code."""
        known, self._importing = set(sys.modules), 1
        with self.watching():
            yield
        new = {name: sys.modules[name] for name in sys.modules.keys() - known}
        files = {
            name: str(getattr(module, "__dict__", {}).get("__file__"))
            for name, module in new.items()
        }
        own = {name for name, file in files.items() if self._is_users(file)}
        packages = {re.split("[.:]", name)[0] for name in (*own, place)} - {"airflow"}
        self._of_plugins.append(_OfPlugin(packages, self._imported, self._found, self._executed))
        self._imported, self._found, self._executed, self._importing = set(), set(), set(), 0

    def _is_users(self, file: str) -> bool:
        is_elsewhere = file.startswith("/") and not file.startswith(self._inside)
        return is_elsewhere or self._bundle.holds(file)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._search_path = {os.path.abspath(entry) for entry in sys.path}
        with ExitStack() as stack:
            stack.enter_context(current.using(supervisor=self))
            stack.enter_context(wrapped(builtins, "__import__", self._around_import))
            stack.enter_context(wrapped(importlib, "import_module", self._around_import_module))
            stack.enter_context(wrapped(type(os.environ), "__getitem__", self._around_environment))
            for name in ("stat", "access"):  # Python has no audit event for these
                stack.enter_context(wrapped(os, name, self._around_stat))
            self._is_on = True
            self._profile()
            try:
                yield
            finally:
                self._is_on = False
                sys.setprofile(None)

    def ask(self, question: Question[T]) -> T:
        if isinstance(question, GetVariable):
            self._found.add(Reads.VARIABLES)
        elif not isinstance(question, Mask | SetVariable):
            self._found.add(Reads.OUTSIDE)
        return self._supervisor.ask(question)

    def tell(self, notice: Notice) -> None:
        self._supervisor.tell(notice)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_on:
            return
        if event in _PATH_EVENTS:
            if not (event == "open" and arguments[2] & _NOTHING_TO_READ):
                self._see_path(arguments[0], sys._getframe(1))
        elif event in _OUTSIDE_EVENTS or (event in _PROCESS_EVENTS and not self._importing):
            self._found.add(Reads.OUTSIDE)
        elif event == "import" and str(arguments[1]).endswith(tuple(EXTENSION_SUFFIXES)):
            self._see_extension(arguments[0], arguments[1])
        elif event == "exec":
            self._see_module(getattr(arguments[0], "co_filename", ""))

    def _see_path(self, path: Any, caller: FrameType | None) -> None:
        if not isinstance(path, str | bytes | os.PathLike | None) or path == ":memory:":
            return
        whole = os.path.abspath(os.fsdecode(path or "."))
        as_folder = os.path.join(whole, "")  # noqa: PTH118
        if as_folder.startswith(self._inside):
            return
        # Looking for a module reads nothing. Running one does: see `_see_module`.
        is_search = caller is not None and "importlib" in caller.f_code.co_filename
        if not (is_search and whole.startswith(tuple(self._search_path))):
            self._found.add(Reads.OUTSIDE)

    def _see_module(self, file: str) -> None:
        if self._bundle.holds(file):
            self._executed.add(file)
            self._importing = 0  # it is no library's: `_around_import` restores the count
        elif os.path.isabs(file) and not file.startswith(self._inside):  # noqa: PTH117
            self._found.add(Reads.OUTSIDE)

    def _see_import(self, name: str, importer: Any) -> None:
        """Note an installed library, which may hold other settings on a later worker."""
        by_user = isinstance(importer, dict) and self._bundle.holds(str(importer.get("__file__")))
        self._imported.add(top := name.partition(".")[0])
        if by_user and top not in sys.stdlib_module_names and _package(top) not in _NO_SETTINGS:
            file = getattr(sys.modules.get(name), "__file__", None)
            if file and not self._bundle.holds(file):
                self._found.add(Reads.ENVIRONMENT)

    def _see_extension(self, module: str, file: str) -> None:
        if may_read_unseen(module, file):
            self._native.add(_package(module))

    def _see_call(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            module = frame.f_globals.get("__name__")
        elif event == "c_call":
            module = function.__module__ or type(function.__self__).__module__
        else:
            return
        if not self._importing and _package(str(module)) in self._native:
            self._found.add(Reads.OUTSIDE)
            self._profile()

    def _profile(self) -> None:
        """Turn the profiler on only while it can still tell something, as it slows everything."""
        wanted = self._native and not self._importing and Reads.OUTSIDE not in self._found
        hook = self._see_call if wanted else None
        if sys.getprofile() != hook:
            sys.setprofile(hook)

    def _around_import(
        self, original: Callable[..., Any], name: str, *rest: Any, **more: Any
    ) -> Any:
        before = self._importing
        self._importing += 1
        if name not in sys.modules:
            self._profile()
        try:
            return original(name, *rest, **more)
        finally:
            self._importing = before
            self._see_import(name, rest[0] if rest else None)
            self._profile()

    def _around_import_module(self, original: Callable[..., Any], *given: Any, **named: Any) -> Any:
        module = original(*given, **named)
        self._imported.add(getattr(module, "__name__", "").partition(".")[0])
        return module

    def _around_stat(self, original: Callable[..., Any], path: Any, *rest: Any, **more: Any) -> Any:
        if self._is_on and not self._importing and not self._is_mere_look(path):
            self._see_path(path, None)
        return original(path, *rest, **more)

    def _is_mere_look(self, path: Any) -> bool:
        """Whether it is a folder above the bundle, or one where a provider may be installed."""
        is_above = isinstance(path, str | os.PathLike) and self._bundle.home.startswith(
            os.path.join(path, "")  # noqa: PTH118
        )
        return is_above or str(path).partition("/airflow/providers")[0] in self._search_path

    def _around_environment(self, original: Callable[..., Any], environment: Any, name: Any) -> Any:
        caller: FrameType | None = sys._getframe(2)
        while caller and caller.f_globals.get("__name__") in _ONLY_PASS_ON:
            caller = caller.f_back
        by_user = caller is not None and self._bundle.holds(caller.f_code.co_filename)
        if by_user and name not in _ALWAYS_THE_SAME:
            self._found.add(Reads.ENVIRONMENT)
        if str(name).startswith(("AIRFLOW_VAR_", "AIRFLOW_CONN_")):
            self._found.add(Reads.ENVIRONMENT)
        return original(environment, name)


def may_read_unseen(module: str, file: str) -> bool:
    """Whether a module with native code may open files or sockets without Python knowing."""
    package = _package(module)
    is_standard = package in sys.stdlib_module_names or "/lib-dynload/" in file
    return not is_standard and package not in _ONLY_COMPUTE


def machine_folders() -> tuple[str, ...]:
    """How the paths start that are the system's, Python's, an installed package's or ours."""
    installed = (sys.prefix, sys.base_prefix, *_package_folders(), OUR_FOLDER.rstrip("/"))
    # /usr and /usr/local hold more than Python.
    folders = {settings.BYTECODE_CACHE.get(), *installed} - {None, "", "/", "/usr", "/usr/local"}
    return (*_SYSTEM, *(f"{folder}/" for folder in folders), _stdlib())


def _package_folders() -> Iterator[str]:
    """Where packages are installed. A bundle's environment has the worker's on its path too."""
    yield from site.getsitepackages()
    given = set(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    yield from (path for path in sys.path if path.endswith(_SITE_NAMES) and path not in given)


def _package(module: str) -> str:
    """The package of a module, also for native code beside it, such as `psycopg_binary`."""
    return module.partition(".")[0].strip("_").partition("_")[0]


def _stdlib() -> str:
    return f"{os.path.dirname(os.__file__)}/"
