"""Doing once, before any fork, what each attempt would otherwise do for itself."""

import sys
from datetime import UTC, datetime
from importlib import import_module

from orchestrator.airflow_compat import absent, hook, table
from orchestrator.authoring import macros, timezone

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
        for name, (ours, our_name) in names.items():
            is_loaded = ours in sys.modules and our_name in vars(sys.modules[ours])
            if is_loaded and not absent.instead_of_removed(path, name):
                getattr(module, name)
    moment = timezone.convert_to_utc(datetime.now(UTC))
    macros.ds_add(moment.format("YYYY-MM-DD"), 1)
