"""What the pages of one DAG share: the DAG and run that they show, and which groups are open."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query

from orchestrator.core.permissions import Principal
from orchestrator.core.spec.graph import Graph
from orchestrator.services.context import Cluster
from orchestrator.services.dags import asset_waits, dag_queries
from orchestrator.services.dags.dag_queries import DagOverview
from orchestrator.services.runs import histories
from orchestrator.services.tasks import tries
from orchestrator.web.dependencies import Paging
from orchestrator.web.drawing.folding import Folded, fold
from orchestrator.web.formatting import path

_RECENT_RUNS = 12
_MOST_TASKS_SHOWN_OPEN = 40


class Subject(DagOverview):
    """The DAG, and perhaps the run, that a page is about, with their routes below the root."""

    seconds: float | None = None  # that the run has taken, once it has ended
    wait: asset_waits.Wait | None = None  # if assets start it

    @property
    def url(self) -> str:
        return path("dags", self.dag.dag_id)

    @property
    def run_url(self) -> str:
        return self.url + (path("runs", self.run.info.run_id) if self.run else "")


def find_subject(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str | None = None,
    *,
    or_latest: bool = False,
) -> Subject:
    overview = dag_queries.get_overview(
        cluster, caller, dag_id, run_id, or_latest=or_latest, recent_runs=_RECENT_RUNS
    )
    subject = Subject(*overview)
    if subject.run and subject.run.info.ended_at:
        subject.seconds = tries.seconds_open(cluster, caller, subject.run)
    if subject.graph.spec.schedule.assets:
        subject.wait = asset_waits.get_wait(cluster, caller, dag_id)
    return subject


def page_with_run(cluster: Cluster, caller: Principal, subject: Subject, page: Paging) -> Paging:
    """The page of the DAG's runs, latest first, that has the subject's run."""
    later = histories.count_later_runs(cluster, caller, subject.run) if subject.run else 0
    return Paging(page.limit, later - later % page.limit)


@dataclass
class Folding:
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


FoldingDep = Annotated[Folding, Depends()]
