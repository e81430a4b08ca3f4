"""Which libraries keep a file's load from being shared, as no trial can see all that they do."""

import sys

# Compiled code in other libraries can read a clock or a file without the profiler seeing it.
_TRANSPARENT = sys.stdlib_module_names | {
    "airflow",
    "orchestrator",
    "pendulum",
    "dateutil",
    "croniter",
}


def is_opaque(module: str) -> bool:
    return module.partition(".")[0] not in _TRANSPARENT or module.startswith("airflow.providers.")
