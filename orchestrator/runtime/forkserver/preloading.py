"""Importing ahead of the forks what attempts need: our own modules, and a file's libraries."""

import os
import random
import sys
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


def import_libraries(request: Share) -> bool:
    """Import libraries, and return whether all the attempts that they are for can share them."""
    current.update(dialect=request.dialect or current.dialect())
    if request.root:
        Bundle(request.root).activate()  # so they find what an attempt would give them
        return _import(request.libraries)
    path, environment = list(sys.path), dict(os.environ)
    with _noting_looks_at_folders() as looks:
        is_safe = _import(request.libraries)
    # One that was imported too early would have missed what another has set.
    is_in_order = not request.is_reordered or os.environ == environment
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


def _import(names: Sequence[str]) -> bool:
    """Import libraries, and return whether they are safe to fork.

    They are not if forks would share an id, a seed, a file or a socket, or lack a thread.
    """
    descriptors, effects = psutil.Process().num_fds(), ImportEffects()
    with _noting_unseeded_generators() as generators, effects.watching_draws():
        for name in names:
            # One that fails now fails again in the file that wants it, which can say where.
            with suppress(Exception, SystemExit):
                import_module(MODULE_BY_STORED_NAME.get(name, name))
    _bind_airflow_names()
    if numpy_random := sys.modules.get("numpy.random"):
        generators.append(numpy_random)
    if effects.packages or (numpy_random and _is_seeded(numpy_random)):
        return False
    for generator in generators:
        os.register_at_fork(after_in_child=generator.seed)
    return psutil.Process().num_fds() <= descriptors and not _has_native_threads()


def _is_seeded(numpy_random: Any) -> bool:
    """Whether `numpy.random.seed()` was called, which drops the generator's first sequence."""
    return numpy_random.mtrand._rand._bit_generator._seed_seq is None


@contextmanager
def _noting_unseeded_generators() -> Iterator[list[Any]]:
    seed, generators = random.Random.seed, list[Any]()

    def noting(self: random.Random, a: Any = None, version: int = 2) -> None:
        generators[:] = [each for each in generators if each is not self] + [self] * (a is None)
        seed(self, a, version)

    random.Random.seed = noting  # type: ignore[method-assign]
    try:
        yield generators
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
