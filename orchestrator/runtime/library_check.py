"""A program that uses each library that our runtime needs, in a bundle's environment.

A bundle's versions win over the worker's, for our code too. This fails, with a traceback, if one
of them is too old or too new for us. It covers what we import only when a task needs it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module

_MODULES = (
    "orchestrator.runtime.forkserver.server",
    "orchestrator.runtime.airflow_command",
    "orchestrator.runtime.triggerer.event_loop",
    "orchestrator.airflow_compat.shims.provider_utils",
    "dateutil.relativedelta",
    "packaging.requirements",
    "packaging.utils",
    "requests.adapters",
)


def main() -> None:
    for module in _MODULES:
        import_module(module)

    from orchestrator.authoring.config import timezone
    from orchestrator.authoring.templates.macros import ds_format_locale
    from orchestrator.core.scheduling.cron import Cron
    from orchestrator.core.spec.params import schema_violation
    from orchestrator.runtime.forkserver.rehearsal import rehearse

    with _trying("pathspec"):
        from pathspec import GitIgnoreSpec

        next(iter(GitIgnoreSpec.from_lines(["*.py"]).patterns)).match_file("dag.py")
    with _trying("pendulum"):
        timezone.parse("2026-01-01T00:00", timezone.parse_timezone("Europe/Paris"))
    with _trying("babel"):
        ds_format_locale("2026-01-01", "%Y-%m-%d", "EEEE")
    with _trying("croniter"):
        Cron("@daily", "UTC").after(datetime.now(UTC))
    with _trying("jsonschema"):
        schema_violation("2026-01-01T00:00", {"type": "string", "format": "date-time"})
    rehearse()


@contextmanager
def _trying(library: str) -> Iterator[None]:
    """Name the library on a failure, whose traceback may never enter it."""
    try:
        yield
    except Exception:
        print(f"While trying {library}:", file=sys.stderr)
        raise


if __name__ == "__main__":
    main()
