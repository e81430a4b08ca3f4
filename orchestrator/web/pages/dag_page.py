"""The DAG, and perhaps the run, that a page is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import Depends, Query

from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.protocol.questions import FindRuns
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.runs import runs
from orchestrator.web.dependencies import Services
from orchestrator.web.drawing.folding import Folded, fold
from orchestrator.web.formatting import path

_RECENT_RUNS = 12
_MOST_TASKS_SHOWN_OPEN = 40


@dataclass
class Subject:
    dag: dags.Dag
    run: runs.Run | None
    graph: Graph  # of the run, if there is one
    version: bundles.Version
    recent: Sequence[runs.RecentRun]

    @property
    def url(self) -> str:
        return path("dags", self.dag.dag_id)

    @property
    def run_url(self) -> str:
        return self.url + (path("runs", self.run.info.run_id) if self.run else "")

    @property
    def warnings(self) -> list[LoadWarning]:
        return warnings_of(self.dag, self.version)


def warnings_of(dag: dags.Dag, version: bundles.Version) -> list[LoadWarning]:
    return [
        warning
        for warning in version.result.warnings
        if warning.dag_id == dag.dag_id or (not warning.dag_id and warning.file == dag.summary.file)
    ]


def find_subject(
    cluster: Services,
    db: sa.Connection,
    dag_id: str,
    run_id: str | None = None,
    *,
    or_latest: bool = False,
) -> Subject:
    dag = dags.get(db, dag_id)
    run = runs.get(db, dag_id, run_id) if run_id else None
    if or_latest and run is None:
        run = next(iter(runs.find(db, FindRuns(dag_ids=(dag_id,), limit=1))), None)
    shown = (run or dag).dag_version_id
    recent = runs.recent_runs(db, [dag_id], _RECENT_RUNS)[dag_id]
    graph, version = cluster.graphs.get(db, shown), bundles.version_of_dag(db, shown)
    return Subject(dag, run, graph, version, recent)


@dataclass
class _Folding:
    """Which groups are open: all or none, but for those in `flip`."""

    groups: Literal["open", "closed"] | None = None
    flip: Annotated[list[str] | None, Query()] = None

    def open_in(self, graph: Graph) -> set[str]:
        is_small = len(graph.tasks) <= _MOST_TASKS_SHOWN_OPEN
        all_open = self.groups == "open" if self.groups else is_small
        every = {group.group_id for group in graph.spec.groups}
        return every.difference(self.flip or ()) if all_open else every & set(self.flip or ())

    def of(self, graph: Graph) -> Folded:
        return fold(graph, self.open_in(graph))


Folding = Annotated[_Folding, Depends()]
