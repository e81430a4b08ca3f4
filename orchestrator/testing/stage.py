"""Making this process a place where DAG files load: for pytest, and for scripts."""

import os
from pathlib import Path
from types import ModuleType

from orchestrator.airflow_compat import hook
from orchestrator.authoring import host, scope
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.jobs import Discover
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.bytecode import CachingLoader
from orchestrator.runtime.dag_bag import DagBag, dags_folder
from orchestrator.runtime.discovery import Choices
from orchestrator.testing.memory import Memory


def find_root(given: str | None, project: Path) -> Path:
    if given:
        return Path(given).absolute()
    usual = (Path(dags_folder()), project / "dags")
    return next((folder for folder in usual if folder.is_dir()), project)


def set_up(root: Path, version: int | None) -> Choices:
    DagBag.dialect = Dialect(version) if version else None
    bundle = Bundle(os.path.normpath(root))
    choices = Choices(bundle, Discover(bundle.root, ".", DagBag.dialect))

    class DialectLoader(CachingLoader):
        """A DAG file that a test imports by name follows its own dialect."""

        def exec_module(self, module: ModuleType) -> None:
            chosen = host.dialect() if scope.files else choices.of(Path(self.path)).version
            with host.using(dialect=chosen):
                super().exec_module(module)

    hook.install()
    bundle.loader = DialectLoader
    bundle.activate()
    host.update(supervisor=Memory(), dialect=choices.of_bundle.version)
    return choices
