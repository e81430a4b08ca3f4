"""Importing ahead of the forks what attempts need: our own modules, and a file's libraries."""

import os
import pickle
import random
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from orchestrator.airflow_compat import import_hook, unsupported
from orchestrator.airflow_compat.names import lookup
from orchestrator.authoring import current
from orchestrator.authoring.config import timezone
from orchestrator.authoring.templates import macros
from orchestrator.authoring.templates.rendering import build_environment
from orchestrator.protocol.jobs import Share
from orchestrator.runtime.bundle import FOLDER_VARIABLES, Bundle
from orchestrator.runtime.tracing.import_effects import ImportEffects
from orchestrator.runtime.tracing.stored_modules import MODULE_BY_STORED_NAME

# Arrow's allocator, which pandas brings. It makes its own arrangements for a fork.
_HARMLESS_THREADS = {"jemalloc_bg_thd"}
# Our modules that cost little to import. The others are among a file's libraries.
_COMMON_MODULES = (
    *("operators.empty", "operators.bash", "operators.python.operators"),
    *("operators.sensors.python", "operators.decorators.task", "authoring.extensions.notifiers"),
)
# What the standard library imports only when it is first needed.
_LATE_IMPORTS = ("_strptime", "encodings.idna", "encodings.utf_8_sig", "unicodedata")

# The top-level modules that libraries have looked for in vain, here or in an ancestor, while no
# bundle was active. One that has such a module cannot use this server.
missed: set[str] = set()
import_seconds = 0.0  # the CPU time of the libraries that this server has added to its parent's
_bare_environment: dict[str, str] = {}  # before any library
_unseeded: list[Any] = []  # the libraries' random generators that each fork seeds anew


def import_libraries(request: Share) -> bool:
    """Import libraries, and return whether all the attempts that they are for can share them."""
    current.update(dialect=request.dialect or current.dialect())
    if request.root:
        Bundle(request.root).activate()  # so they find what an attempt would give them
        return _import(request.libraries)
    path = list(sys.path)
    if not _bare_environment:
        _bare_environment.update(os.environ)
    with _noting_looks_at_folders() as looks, _noting_missed_modules():
        is_safe = _import(request.libraries)
    # Out of order, one would miss what an earlier one sets, or see what a later one does.
    is_in_order = not request.is_reordered or os.environ == _bare_environment
    return is_safe and is_in_order and not looks and sys.path == path


@contextmanager
def _noting_looks_at_folders() -> Iterator[list[str]]:
    """Note who could have seen where a bundle is, had one been active."""
    plain, looks = type(os.environ), list[str]()

    class Watched(plain):  # type: ignore[valid-type,misc]
        def __getitem__(self, name: str) -> Any:
            if name in FOLDER_VARIABLES:
                looks.append(name)
            return super().__getitem__(name)

        def __iter__(self) -> Any:
            looks.extend(FOLDER_VARIABLES)
            return super().__iter__()

    os.environ.__class__ = Watched
    try:
        yield looks
    finally:
        os.environ.__class__ = plain


@contextmanager
def _noting_missed_modules() -> Iterator[None]:
    class LastFinder:
        def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
            missed.add(fullname.partition(".")[0])

    sys.meta_path.append(finder := LastFinder())
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(finder)


def _import(names: Sequence[str]) -> bool:
    """Import libraries, and return whether they are safe to fork.

    They are not if forks would share an id, a seed, a file or a socket, or lack a thread.
    """
    global import_seconds
    descriptors, effects = psutil.Process().num_fds(), ImportEffects()
    inherited_state, is_seeding = _numpy_state(), bool(_unseeded)
    with _noting_unseeded_generators(), effects.watching_draws():
        began = time.process_time()
        for name in names:
            # One that fails now fails again in the file that wants it, which can say where.
            with suppress(Exception, SystemExit):
                import_module(MODULE_BY_STORED_NAME.get(name, name))
        import_seconds = time.process_time() - began
    _bind_airflow_names()
    is_seeded = False
    if inherited_state:  # the fork of this server has seeded it anew, as each later one will
        is_seeded = _numpy_state() != inherited_state
    elif numpy_random := sys.modules.get("numpy.random"):
        is_seeded = _is_seeded(numpy_random)
        _unseeded.append(numpy_random)
    if effects.packages or is_seeded:
        return False
    if _unseeded and not is_seeding:
        os.register_at_fork(after_in_child=_seed_anew)
    return psutil.Process().num_fds() <= descriptors and not _has_native_threads()


def _seed_anew() -> None:
    for generator in tuple(_unseeded):
        generator.seed()


def _numpy_state() -> bytes | None:
    numpy_random = sys.modules.get("numpy.random")
    return pickle.dumps(numpy_random.get_state()) if numpy_random else None


def _is_seeded(numpy_random: Any) -> bool:
    """Whether `numpy.random.seed()` was called, which drops the generator's first sequence."""
    return numpy_random.mtrand._rand._bit_generator._seed_seq is None


@contextmanager
def _noting_unseeded_generators() -> Iterator[None]:
    seed = random.Random.seed

    def noting(self: random.Random, a: Any = None, version: int = 2) -> None:
        _unseeded[:] = [each for each in _unseeded if each is not self] + [self] * (a is None)
        seed(self, a, version)

    random.Random.seed = noting  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed = seed  # type: ignore[method-assign]


def _has_native_threads() -> bool:
    if psutil.Process().num_threads() == 1:
        return False
    # A library that is ready for forks, as OpenBLAS is, stops its threads at the first.
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    names = [file.read_text().strip() for file in Path("/proc/self/task").glob("*/comm")]
    return psutil.Process().num_threads() - sum(name in _HARMLESS_THREADS for name in names) > 1


def warm_up() -> None:
    """Do once, before any fork, what each attempt would otherwise do for itself."""
    import_hook.install()
    for name in (*(f"orchestrator.{each}" for each in _COMMON_MODULES), *_LATE_IMPORTS):
        import_module(name)
    _bind_airflow_names()
    moment = timezone.convert_to_utc(datetime.now(UTC))
    macros.ds_add(moment.format("YYYY-MM-DD"), 1)
    # Jinja imports its extensions and compiles its lexer for the first template.
    build_environment(None, native=False).from_string("{{ ds }}").render(ds="")


def _bind_airflow_names() -> None:
    """Import those `airflow.*` modules that offer what is loaded. More would slow each fork."""
    for path, names in lookup.modules().items():
        for name, (ours, our_name) in names.items():
            if ours in sys.modules and our_name in vars(sys.modules[ours]):
                module = import_module(path)
                if not unsupported.instead_of_removed(path, name):
                    getattr(module, name)
