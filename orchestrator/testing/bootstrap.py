"""Making this process a place where DAG files load: for pytest, and for scripts."""

import os
from pathlib import Path
from types import ModuleType

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.graph import scope
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.jobs import Discover
from orchestrator.runtime.bundle import Bundle, CachingLoader
from orchestrator.runtime.loading.dag_bag import DagBag
from orchestrator.runtime.loading.discovery import DialectChooser
from orchestrator.testing.in_memory_cluster import InMemoryCluster


def set_up(root: Path, version: int | None) -> DialectChooser:
    DagBag.dialect = Dialect(version) if version else None
    bundle = Bundle(os.path.normpath(root))
    choices = DialectChooser(bundle, Discover(bundle.root, ".", DagBag.dialect))

    class DialectLoader(CachingLoader):
        """A DAG file that a test imports by name follows its own dialect."""

        def exec_module(self, module: ModuleType) -> None:
            chosen = current.dialect() if scope.files else choices.of(Path(self.path)).version
            with current.using(dialect=chosen):
                super().exec_module(module)

    import_hook.install()
    bundle.loader = DialectLoader
    bundle.activate()
    current.update(supervisor=InMemoryCluster(), dialect=choices.of_bundle.version)
    return choices
