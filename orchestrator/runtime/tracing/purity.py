"""Watching a file load, to learn whether it would load the same way every time.

Anything that is not known to be harmless counts against it, which costs only speed. The profiler
sees what Python calls, but not what compiled code such as `map` or `partial` calls in turn. So
every doubtful built-in function and method is also replaced by a trap, under each of its names.
"""

import ctypes
import gc
import os
import re
import sys
import threading
import zoneinfo
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, MappingView
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from functools import wraps
from importlib.machinery import BuiltinImporter, ExtensionFileLoader
from pathlib import Path
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FrameType,
    GeneratorType,
    MappingProxyType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any, NoReturn

import pendulum.tz

from orchestrator.authoring.config import secrets_search
from orchestrator.config import settings
from orchestrator.process.opaque_libraries import is_opaque
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.tracebacks import OUR_FOLDER

_HARMLESS_MODULES = {
    *("builtins", "itertools", "math", "zlib", "binascii", "unicodedata", "_abc", "_collections"),
    *("_functools", "_json", "_operator", "_sre", "_string", "_struct", "_typing", "_weakref"),
}
_HARMLESS_FUNCTIONS = {
    "_getframe",
    "getrecursionlimit",
    "intern",
    "exc_info",
    "fspath",
    "_path_normpath",
    "get_ident",
}
_HARMLESS_OWNERS = (
    *(str, bytes, int, float, list, tuple, dict, set, frozenset, deque, OrderedDict, defaultdict),
    *(date, time, timedelta, tzinfo, Decimal, re.Pattern, re.Match, property, type),
    *(ContextVar, GeneratorType, MappingProxyType, MappingView, type(threading.RLock())),
)
_IMPURE = {"open", "print", "input", "breakpoint", "now", "utcnow", "today"}
_OUTSIDE_EVENTS = (
    "open",
    "os.",
    "socket.",
    "subprocess.",
    "sqlite3.",
    "ctypes.",
    "mmap.",
    "_thread.",
    secrets_search.AUDIT_EVENT,
)
_CODE = (".py", ".pyc")
# These read only code and time zones, which are the same for every attempt.
_MACHINERY = (
    "<frozen importlib",
    str(Path(__file__).parents[1]),
    *(str(Path(file).parent) for file in (zoneinfo.__file__, pendulum.tz.__file__)),
)


@contextmanager
def requiring_purity(bundle: Bundle, give_up: Callable[[], NoReturn]) -> Iterator[None]:
    """Call `give_up` just before the block's first impure step, so that step has no effect.

    No opaque library may have been preloaded. The process is of no use afterwards.
    """
    known, watching = set(sys.modules), False

    def on_impure_step(frame: FrameType | None, *, even_machinery: bool = False) -> None:
        if not watching:
            return
        while frame and not bundle.holds(frame.f_code.co_filename):
            if frame.f_code.co_filename.startswith(_MACHINERY) and not even_machinery:
                return
            frame = frame.f_back
        give_up()

    def profile(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and not _is_harmless(function.__name__, function.__self__):
            on_impure_step(frame)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_OUTSIDE_EVENTS):
            caller = sys._getframe(1)
            while caller.f_back and caller.f_code.co_filename == __file__:  # a trap
                caller = caller.f_back
            # A loader can be asked for any file, as `pkgutil.get_data` does.
            is_data = event == "open" and caller.f_code.co_name == "get_data"
            on_impure_step(
                caller, even_machinery=is_data and not _is_code(str(arguments[0]), bundle)
            )

    def trap(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def trapped(*args: Any, **kwargs: Any) -> Any:
            if not (function.__name__ == "strftime" and len(args) == 2):  # it was given its time
                on_impure_step(sys._getframe(1))
            return function(*args, **kwargs)

        return trapped

    _trap_functions(trap)
    _trap_methods(trap)
    # It is the process's id, noted at the fork.
    threading.Thread.native_id = property(lambda _: give_up())  # type: ignore[assignment]
    sys.addaudithook(audit)
    sys.setprofile(profile)
    watching = True
    try:
        yield
    finally:
        watching = False
    for name in sys.modules.keys() - known:
        module = vars(sys.modules[name])
        file, loader = module.get("__file__"), module.get("__loader__")
        has_no_traps = loader is BuiltinImporter or isinstance(loader, ExtensionFileLoader)
        if has_no_traps and name not in _HARMLESS_MODULES:
            give_up()
        if file and not bundle.holds(file) and is_opaque(name):
            give_up()


def _trap_functions(trap: Callable[[Any], Any]) -> None:
    """Replace the doubtful built-in functions by traps, in every module that has them."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        for name, value in list(names.items()):
            if type(value) is BuiltinFunctionType and not _is_harmless(
                value.__name__, value.__self__
            ):
                names[name] = staticmethod(trap(value))  # which a class leaves unbound


def _trap_methods(trap: Callable[[Any], Any]) -> None:
    """Replace the doubtful built-in methods by traps, in every class.

    Built-in classes, such as `datetime`, allow that only by way of `gc` and `ctypes`.
    """
    waiting, seen = [object], set[int]()
    while waiting:
        if id(owner := waiting.pop()) in seen:
            continue
        seen.add(id(owner))
        waiting += type.__subclasses__(owner)
        (names,) = gc.get_referents(type.__dict__["__dict__"].__get__(owner))
        traps = {name: made for name, value in names.items() if (made := _trapped(value, trap))}
        if traps:
            names.update(traps)
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _trapped(member: Any, trap: Callable[[Any], Any]) -> object:
    kind = type(member)
    if kind is BuiltinFunctionType and not _is_harmless(member.__name__, member.__self__):
        return staticmethod(trap(member))
    if kind is ClassMethodDescriptorType and member.__name__ in _IMPURE:
        return classmethod(trap(member))
    if kind is MethodDescriptorType and not _is_harmless_on(member.__name__, member.__objclass__):
        return trap(member)
    return None


def _is_code(path: str, bundle: Bundle) -> bool:
    """Whether a file is code or part of the installation, and so the same for every attempt."""
    cache = settings.BYTECODE_CACHE.get() or os.devnull
    installed = (sys.prefix, sys.base_prefix, cache, OUR_FOLDER)
    return path.startswith(installed) or (bundle.holds(path) and path.endswith(_CODE))


def _is_harmless(name: str, owner: object) -> bool:
    if name in _IMPURE:
        return False
    if isinstance(owner, ModuleType):
        return owner.__name__ in _HARMLESS_MODULES or name in _HARMLESS_FUNCTIONS
    return owner is None or _is_harmless_on(name, type(owner))


def _is_harmless_on(name: str, owner: type) -> bool:
    return name.startswith("__") or issubclass(owner, _HARMLESS_OWNERS)
