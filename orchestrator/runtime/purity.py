"""Watching a file load, to learn whether it would load the same way every time.

Anything that is not known to be harmless counts against it, which costs only speed.
"""

import dis
import re
import sys
import threading
import zoneinfo
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, MappingView, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from pathlib import Path
from types import CodeType, FrameType, GeneratorType, MappingProxyType, ModuleType
from typing import Any, NoReturn

import pendulum.tz

from orchestrator.runtime.bundle import Bundle

# Compiled code in other libraries can read a clock or a file without the profiler seeing it.
_TRANSPARENT = sys.stdlib_module_names | {
    "airflow",
    "orchestrator",
    "pendulum",
    "dateutil",
    "croniter",
}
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
# Handed to `map` or `partial`, these are called from C, where the profiler does not look.
_SUSPECT_NAMES = _IMPURE | {
    *("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "localtime", "gmtime"),
    *("random", "getrandbits", "urandom", "getrandom", "getpid", "stat", "listdir", "scandir"),
}
_NAMING = {dis.opmap[op] for op in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") if op in dis.opmap}
_OUTSIDE_EVENTS = (
    "open",
    "os.",
    "socket.",
    "subprocess.",
    "sqlite3.",
    "ctypes.",
    "mmap.",
    "_thread.",
)
# These read only code and time zones, which are the same for every attempt.
_MACHINERY = (
    "<frozen importlib",
    *(str(Path(file).parent) for file in (__file__, zoneinfo.__file__, pendulum.tz.__file__)),
)


@contextmanager
def insisting_on_purity(
    bundle: Bundle, libraries: Sequence[str], give_up: Callable[[], NoReturn]
) -> Iterator[None]:
    """Calls `give_up` just before the first doubtful step, so that step has no effect."""
    if any(map(_is_opaque, libraries)):
        give_up()
    read: set[CodeType] = set()
    known, watching = set(sys.modules), True

    def doubt(frame: FrameType | None) -> None:
        while frame and not bundle.holds(frame.f_code.co_filename):
            if frame.f_code.co_filename.startswith(_MACHINERY):
                return
            frame = frame.f_back
        give_up()

    def profile(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and not _is_harmless(function):
            doubt(frame)
        elif event == "call" and (code := frame.f_code) not in read:
            read.add(code)
            if bundle.holds(code.co_filename) and _names_a_suspect(code):
                give_up()

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if watching and event.startswith(_OUTSIDE_EVENTS):
            doubt(sys._getframe(1))

    sys.addaudithook(audit)
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)
        watching = False
    for name in sys.modules.keys() - known:
        file = vars(sys.modules[name]).get("__file__")
        if file and not bundle.holds(file) and _is_opaque(name):
            give_up()


def _is_opaque(module: str) -> bool:
    return module.partition(".")[0] not in _TRANSPARENT or module.startswith("airflow.providers.")


def _is_harmless(function: Any) -> bool:
    name, owner = function.__name__, function.__self__
    if name in _IMPURE:
        return False
    if isinstance(owner, ModuleType):
        return owner.__name__ in _HARMLESS_MODULES or name in _HARMLESS_FUNCTIONS
    return owner is None or name.startswith("__") or isinstance(owner, _HARMLESS_OWNERS)


def _names_a_suspect(code: CodeType) -> bool:
    if _SUSPECT_NAMES.isdisjoint(code.co_names):
        return False
    steps = dis.get_instructions(code)
    return any(step.opcode in _NAMING and step.argval in _SUSPECT_NAMES for step in steps)
