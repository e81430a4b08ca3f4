"""A distributed workflow engine that runs Airflow DAG files unchanged.

The names that DAG files use can be imported from here. They are loaded on first use, so that the
command line does not pay for them.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    from importlib.util import find_spec

    # `from orchestrator import core` asks here before it looks for a module.
    if name.startswith("_") or find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = import_module("orchestrator.airflow_compat.names.lookup").own_name(
        name
    )
    return value
