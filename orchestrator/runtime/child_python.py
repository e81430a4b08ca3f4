"""Making `airflow` work in a fresh Python that user code starts, with that code's own rights.

`orchestrator_task.pth` imports this module as such a Python starts, so it imports next to nothing
until `airflow` is wanted. Installed copies of that file name this module, so it cannot move.
"""

import json
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from orchestrator.config import settings

_CURRENT = "orchestrator.authoring.current"


def install() -> None:
    if not any(isinstance(finder, _AirflowOnDemandFinder) for finder in sys.meta_path):
        # The variable holds the arguments of `_AirflowOnDemandFinder`, as JSON.
        sys.meta_path.insert(0, _AirflowOnDemandFinder(*json.loads(settings.TASK.get())))


class _AirflowOnDemandFinder:
    """Sets this Python up like its task's process, when it first imports `airflow`."""

    def __init__(self, root: str, file: str, dialect: int, address: str) -> None:
        self._root, self._file, self._dialect, self._address = root, file, dialect, address

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "airflow":
            return self._serve_airflow()
        if name == _CURRENT and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _ConnectingLoader(name, spec.origin, self._dialect, self._address)
            return spec
        return self._dag_file(name) if name.startswith("dag_file_") else None

    def _serve_airflow(self) -> ModuleSpec | None:
        from orchestrator.airflow_compat import import_hook
        from orchestrator.runtime.bundle import Bundle

        (bundle := Bundle(self._root)).activate()
        sys.path += filter(None, [bundle.archive_of(self._file)])
        import_hook.install()
        finders = (finder for finder in sys.meta_path if finder is not self)
        return next(filter(None, (finder.find_spec("airflow", None) for finder in finders)), None)

    def _dag_file(self, name: str) -> ModuleSpec | None:
        """Find the DAG file by the module name that we gave it, as a pool's process must."""
        from importlib.util import spec_from_file_location

        from orchestrator.runtime.bundle import CachingLoader
        from orchestrator.runtime.loading.loader import module_name

        if name != module_name(self._file):
            return None
        path = f"{self._root}/{self._file}"
        return spec_from_file_location(name, path, loader=CachingLoader(name, path))


class _ConnectingLoader(SourceFileLoader):
    """Loads `authoring.current`, and connects it to the supervisor of the task."""

    def __init__(self, name: str, path: str, dialect: int, address: str) -> None:
        super().__init__(name, path)
        self._dialect, self._address = dialect, address

    def exec_module(self, module: ModuleType) -> None:
        from orchestrator.core.spec.dag import Dialect
        from orchestrator.process.supervisor_client import SubprocessClient

        super().exec_module(module)
        dialect = Dialect(self._dialect)
        module.update(supervisor=SubprocessClient(self._address), dialect=dialect, inspecting=False)
