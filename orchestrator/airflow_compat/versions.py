"""Which version of Airflow this is said to be, to the code that asks."""

import sys
from types import FrameType
from typing import Any

from orchestrator.authoring import current
from orchestrator.core.spec.dag import Dialect

OF_TASK_SDK = "1.3.2"
_VERSIONS = {Dialect.AIRFLOW_2: "2.11.2", Dialect.AIRFLOW_3: "3.3.2"}
_INTERMEDIARIES = ("orchestrator.airflow_compat.", "orchestrator.runtime.tracing.", "importlib")


def for_caller() -> str:
    return _VERSIONS[dialect_for_caller()]


def dialect_for_caller() -> Dialect:
    """The version of Airflow to report to the calling code: that of the file's dialect.

    Providers are always told Airflow 3. They choose their imports by it, and are imported once for
    files of both dialects.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame and _module_of(frame).startswith(_INTERMEDIARIES):
        frame = frame.f_back
    is_provider = frame and _module_of(frame).startswith("airflow.providers.")
    return Dialect.AIRFLOW_3 if is_provider else current.dialect()


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def distributions(name: str | None) -> list[Any]:
    """What `importlib.metadata` finds if it asks for Airflow by name. No listing has it."""
    if (name or "").lower().replace("_", "-") != "apache-airflow":
        return []
    from importlib.metadata import Distribution

    metadata = f"Metadata-Version: 2.1\nName: apache-airflow\nVersion: {for_caller()}\n"

    class Served(Distribution):
        def read_text(self, filename: str) -> str | None:
            return metadata if filename == "METADATA" else None

        def locate_file(self, path: Any) -> Any:
            raise FileNotFoundError(f"Airflow is not installed, so it has no file {path}.")

    return [Served()]
