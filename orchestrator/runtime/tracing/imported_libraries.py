"""Noting which libraries a file imports, so that a worker can import them once for all attempts."""

import builtins
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from orchestrator.airflow_compat.names import lookup
from orchestrator.authoring.config.connections import Connection
from orchestrator.authoring.dag.dag import DAG
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.tracing.import_effects import ImportEffects
from orchestrator.runtime.tracing.stored_modules import STORED_NAME_BY_MODULE

_OURS = "orchestrator"
_REMOVED_OPERATORS = "orchestrator.airflow_compat.removed_operators"  # these import providers
_ENGINE = frozenset({"airflow", _OURS})


class ImportTracer:
    """Records what a file imports, and which of that can safely be imported ahead of it."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._import = builtins.__import__
        self._asked: dict[str, None] = {}
        self._importers: dict[str, set[str]] = {}  # of each top-level package
        self._unsafe: set[str] = set()
        self._at_start = _process_state()
        self._known = set(sys.modules)

    @contextmanager
    def watching(self) -> Iterator[None]:
        builtins.__import__ = self._watched_import  # type: ignore[assignment]
        effects = ImportEffects()
        effects.watch_files()
        try:
            with effects.watching_draws():
                yield
        finally:
            self._unsafe |= effects.packages
            builtins.__import__ = self._import

    def _watched_import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> Any:
        if level or not globals:
            return self._import(name, globals, locals, fromlist, level)
        importer, package = _package(str(globals.get("__name__"))), _package(name)
        if importer != _OURS and not self._bundle.holds(str(globals.get("__file__"))):
            self._importers.setdefault(package, set()).add(importer)
            return self._import(name, globals, locals, fromlist, level)
        wanted = [name, *(f"{name}.{item}" for item in fromlist or ())]
        if self._asked.keys() >= set(wanted):
            return self._import(name, globals, locals, fromlist, level)
        is_early, threads = _process_state() == self._at_start, threading.active_count()
        module = self._import(name, globals, locals, fromlist, level)
        self._asked.update(dict.fromkeys(wanted))
        # Its threads would not survive a fork. Our own modules read no setting as they load.
        if not (is_early or importer == _OURS) or threading.active_count() > threads:
            self._unsafe.add(package)
        elif is_early and not self._is_users(name):
            self._at_start = _process_state()  # what a library sets, it sets early too
        return module

    def libraries(self) -> tuple[str, ...]:
        """The modules that can be imported ahead of the file, under the names that are stored."""
        return tuple(STORED_NAME_BY_MODULE.get(name, name) for name in self._preloadable())

    def _preloadable(self) -> tuple[str, ...]:
        """The modules that behave the same when they are imported before the file."""
        of_user = {_package(name) for name in list(sys.modules) if self._is_users(name)}
        tainted = self._with_importers((self._unsafe - sys.stdlib_module_names) | of_user)
        barred = self._with_importers(set(_ENGINE)) | tainted | self._unsafe
        asked = [name for name in self._asked if name in sys.modules]
        safe = [name for name in asked if _package(name) not in barred]
        new = [name for name in sys.modules if name not in self._known]
        # Our packages come with their modules, and their paths may be stored names of modules.
        new = [name for name in new if not _is_our_package(name)]
        ours = [
            name
            for name in new
            if _package(name) == _OURS and not name.startswith(_REMOVED_OPERATORS)
        ]
        if "airflow" in tainted:
            return (*safe, *ours)
        # Providers import `airflow`, as users' libraries may, but do the same in either dialect.
        theirs = [
            name
            for name in (*asked, *new)
            if is_provider(name) or name.startswith(_REMOVED_OPERATORS)
        ]
        return (*safe, *dict.fromkeys(theirs), *ours)

    def _is_users(self, name: str) -> bool:
        module = vars(sys.modules.get(name) or self)
        places = [module.get("__file__"), *(f"{path}/" for path in module.get("__path__") or ())]
        return any(self._bundle.holds(str(place)) for place in places)

    def _with_importers(self, packages: set[str]) -> set[str]:
        waiting = list(packages)
        while waiting:
            found = self._importers.get(waiting.pop(), set()) - packages - sys.stdlib_module_names
            packages |= found
            waiting += found
        return packages


def is_provider(module: str) -> bool:
    return module.startswith("airflow.providers.") and module not in lookup.modules()


def _is_our_package(module: str) -> bool:
    return _package(module) == _OURS and hasattr(sys.modules[module], "__path__")


def _package(module: str) -> str:
    return module.partition(".")[0]


def _process_state() -> object:
    return dict(os.environ), list(sys.path), os.getcwd()  # noqa: PTH109


def import_hooks(dags: Iterable[DAG]) -> None:
    """Import the providers' hooks that these tasks would import only when they run.

    The SQL operators find their hook, and its driver, by the type of their connection.
    """
    from orchestrator.authoring.config import installed_providers

    arguments = (
        getattr(task, "partial_kwargs", None) or vars(task) for dag in dags for task in dag.tasks
    )
    ids = {
        value
        for named in arguments
        for name, value in named.items()
        if name.endswith("conn_id") and isinstance(value, str)
    }
    for conn_id in sorted(ids):
        with suppress(Exception):  # the task will meet the same fault, and say so
            connection = Connection.find(conn_id)
            if connection and (hook := installed_providers.HOOKS.get(connection.conn_type or "")):
                __import__(hook.hook_class_name.rpartition(".")[0], globals())
