"""Doing once, before any fork, what each attempt would otherwise do for itself."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module

from orchestrator.airflow_compat import absent, hook, table
from orchestrator.authoring import macros, templates, timezone

# Our operators that cost little to import. The others are among a file's libraries.
_COMMON = ("empty", "python", "branching", "decorators", "decorated", "bash", "sensors")
# What the standard library imports only when it is first needed.
_LATE_IMPORTS = ("_strptime", "encodings.idna", "encodings.utf_8_sig", "unicodedata")


def warm() -> None:
    hook.install()
    for name in (*(f"orchestrator.operators.{each}" for each in _COMMON), *_LATE_IMPORTS):
        import_module(name)
    for path, names in table.modules().items():
        module = import_module(path)
        for name, (ours, _) in names.items():
            if ours in sys.modules and not absent.instead_of_removed(path, name):
                getattr(module, name)
    moment = timezone.convert_to_utc(datetime.now(UTC))
    macros.ds_add(moment.to_date_string(), 1)
    templates.build_environment(None, native=False).from_string("{{ 0 }}").render()


def import_libraries(names: Sequence[str]) -> None:
    """One that fails now will fail again in the file that wants it, which can say where."""
    for name in names:
        with suppress(Exception, SystemExit):
            import_module(name)
    if "numpy" in sys.modules:
        os.register_at_fork(after_in_child=_reseed_numpy)


def _reseed_numpy() -> None:
    """Or every attempt would draw the same random numbers."""
    if random := sys.modules.get("numpy.random"):
        random.seed()
