"""DagBag: the DAGs of a folder, loaded in this process, as users' tests ask for them."""

import os
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from orchestrator.authoring import current
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowDagDuplicatedIdException
from orchestrator.authoring.graph import scope
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.config.dags_folder import dags_folder
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.load_report import LoadError
from orchestrator.protocol.jobs import Discover, Source
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading.discovery import discover
from orchestrator.runtime.loading.parsing import inspect_file


class FileLoadStat(NamedTuple):
    """How long one file took to load, and what it defined."""

    file: str
    duration: timedelta
    dag_num: int
    task_num: int
    dags: str


class DagBag(LoggingMixin):
    """Loads the DAGs of a folder, and keeps the errors of the files that fail.

    There are no example DAGs and no database, so the options about them change nothing.
    """

    dialect: Dialect | None = None  # as with --airflow

    def __init__(
        self,
        dag_folder: str | os.PathLike[str] | None = None,
        include_examples: bool = False,
        safe_mode: bool | None = None,
        read_dags_from_db: bool = False,
        store_serialized_dags: bool | None = None,
        load_op_links: bool = True,
        collect_dags: bool = True,
        known_pools: set[str] | None = None,
        bundle_path: str | os.PathLike[str] | None = None,
        bundle_name: str | None = None,
    ) -> None:
        self.dag_folder = dag_folder or dags_folder()
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self.captured_warnings: dict[str, tuple[str, ...]] = {}
        self.dagbag_stats: list[FileLoadStat] = []
        self._root = bundle_path
        if collect_dags:
            self.collect_dags(safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str, session: Any = None) -> DAG | Any:
        """The DAG, or None. The type spares each test a check for that."""
        return self.dags.get(dag_id)

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        dag.validate()
        if (known := self.dags.get(dag.dag_id)) and known.fileloc != dag.fileloc:
            raise AirflowDagDuplicatedIdException(
                f"DAG {dag.dag_id!r} is defined in {known.fileloc} too."
            )
        dag.resolve_template_files()
        self.dags[dag.dag_id] = dag

    def collect_dags(
        self,
        dag_folder: str | os.PathLike[str] | None = None,
        only_if_updated: bool = True,
        include_examples: bool = False,
        safe_mode: bool | None = None,
    ) -> None:
        self._load(dag_folder or self.dag_folder, safe_mode)

    def process_file(
        self, filepath: str | os.PathLike[str], only_if_updated: bool = True, safe_mode: bool = True
    ) -> list[DAG]:
        return self._load(filepath, safe_mode)

    def dagbag_report(self) -> str:
        return "\n".join(
            f"{each.file}: {each.dags} in {each.duration}" for each in self.dagbag_stats
        )

    def _load(self, where: str | os.PathLike[str], safe_mode: bool | None) -> list[DAG]:
        target = Path(os.path.abspath(where))  # noqa: PTH100  (links stay as they are written)
        if not (target.is_dir() or target.is_file()):
            return []
        bundle = Bundle(str(self._root_of(target)))
        found = discover(
            Discover(bundle.root, bundle.relative(str(target)), self.dialect), safe_mode
        )
        for error in found.errors:
            self._note(f"{bundle.root}/{error.file}", error)
        sources = (Source(bundle.root, file, choice) for file, choice in found.files.items())
        return [dag for source in sources for dag in self._load_file(bundle, source)]

    def _root_of(self, target: Path) -> Path:
        for folder in filter(None, (self._root, dags_folder(), self.dag_folder)):
            if (root := Path(folder).absolute()).is_dir() and target.is_relative_to(root):
                return root
        return target if target.is_dir() else target.parent

    def _load_file(self, bundle: Bundle, source: Source) -> list[DAG]:
        path, started = f"{bundle.root}/{source.file}", monotonic()
        if any(path == loading for loading, _ in scope.files):  # a file that bags its own folder
            return []
        with current.using(attempt=None):
            dags, report = inspect_file(bundle, source)
        for error in report.errors:
            self._note(path, error)
        for dag in dags:
            try:
                self.bag_dag(dag)
            except AirflowDagDuplicatedIdException as error:
                self.import_errors[path] = str(error)
        took, tasks = timedelta(seconds=monotonic() - started), sum(d.task_count for d in dags)
        ids = str([dag.dag_id for dag in dags])
        self.dagbag_stats.append(FileLoadStat(f"/{source.file}", took, len(dags), tasks, ids))
        return dags

    def _note(self, path: str, error: LoadError) -> None:
        line = f", line {error.line}" if error.line else ""
        self.import_errors[path] = f"{error.file}{line}: {error.message}"
