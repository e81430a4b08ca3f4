"""Noticing a library that does something on import which each attempt must do for itself.

That is to draw an id, to note its process, or to use a file or the network. The clock is not
watched: the worker imports libraries anew before what they read from it grows old.
"""

import os
import random
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any

from orchestrator.authoring.config import secrets_search

_FUNCTIONS = (
    *((os, name) for name in ("urandom", "getrandom", "getpid", "getppid") if hasattr(os, name)),
    *((random, name) for name in ("_urandom", "seed", "random", "getrandbits")),
    (uuid, "uuid1"),
    (os, "stat"),  # for which there is no audit event
)
_METHODS = ("random", "getrandbits")
_READS = frozenset({"open", "os.listdir", "os.scandir", "os.stat"})
_CHANGES = frozenset(
    {
        "os.mkdir",
        "os.remove",
        "os.rename",
        "os.system",
        "subprocess.Popen",
        "socket.connect",
        "sqlite3.connect",
        secrets_search.AUDIT_EVENT,
    }
)
# What they ask, and of whom, is the same for every attempt; or it only goes into a log record.
_HARMLESS_CALLERS = ("ctypes.", "google.auth.", "linecache.", "logging.", "platform.", "zoneinfo.")
# What these draw on import only names things in the process, detects a fork, or is for a docstring.
_HARMLESS = sys.stdlib_module_names | {"__main__", "filelock", "opentelemetry", "rich", "scipy"}
_SYSTEM = ("/usr/", "/lib", "/proc/", "/sys/", "/etc/ssl/", "/etc/localtime", "/etc/os-release")


class ImportEffects:
    """Collects the packages whose import has an effect that forks must not share."""

    def __init__(self) -> None:
        self.packages: set[str] = set()  # the top-level ones that had any
        self._thread: int | None = None

    @contextmanager
    def watching_draws(self) -> Iterator[None]:
        """Note who asks for random numbers or the process's id while the block runs."""
        known = set(sys.modules)
        originals = {(owner, name): getattr(owner, name) for owner, name in _FUNCTIONS}
        # As a static method it stays unbound in a class, like the function that it stands for.
        wrappers = {
            (owner, name): staticmethod(self._traced(function, name))
            for (owner, name), function in originals.items()
        }
        for (owner, name), traced in wrappers.items():
            setattr(owner, name, traced)
        for name in _METHODS:
            setattr(random.Random, name, self._traced(getattr(random.Random, name), name))
        self._thread = threading.get_ident()
        try:
            yield
        finally:
            self._thread = None
            for name in _METHODS:
                delattr(random.Random, name)
            new = [sys.modules[name] for name in sys.modules.keys() - known]
            for (owner, name), traced in wrappers.items():
                for module in (owner, *new):  # those that have imported it by name, too
                    if (names := getattr(module, "__dict__", {})).get(name) is traced:
                        names[name] = originals[owner, name]

    def watch_files(self) -> None:
        """Also note who uses files or sockets.

        This slows the process for good, so it is not for a server.
        """
        installed = tuple(f"{folder}/" for folder in (sys.prefix, sys.base_prefix, *sys.path))
        # Many only look whether the user has settings for them.
        own_settings = os.path.expanduser("~/.")  # noqa: PTH111

        def is_outside(event: str, path: object, *options: Any) -> bool:
            if not isinstance(path, str | bytes | os.PathLike) or path == os.devnull:
                return False  # a descriptor's opening has been judged already
            writes = event == "open" and options[1] & (os.O_WRONLY | os.O_RDWR)
            folder = os.path.join(os.fsdecode(path), "")  # noqa: PTH118
            is_above = any(each.startswith(folder) for each in installed)
            if event == "os.stat" and (is_above or folder.startswith(own_settings)):
                return False
            return writes or not folder.startswith((*installed, *_SYSTEM))

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _CHANGES or (event in _READS and is_outside(event, *arguments)):
                self._record_effect(sys._getframe(1))

        sys.addaudithook(audit)

    def _traced(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        @wraps(function)
        def traced(*args: Any, **kwargs: Any) -> Any:
            if name == "stat":
                sys.audit("os.stat", *args[:1] or [kwargs.get("path")])
            else:
                self._record_effect(sys._getframe(1))
            return function(*args, **kwargs)

        return traced

    def _record_effect(self, frame: FrameType | None) -> None:
        """Note the package whose import is running, unless only Python's importer is at work."""
        if self._thread != threading.get_ident():
            return
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            name = frame.f_globals.get("__name__")
            if f"{name}.".startswith(_HARMLESS_CALLERS):
                return
            if frame.f_code.co_name == "<module>" and isinstance(name, str):
                package = name.partition(".")[0]
                if package not in _HARMLESS:
                    self.packages.add(package)
                return
            frame = frame.f_back
