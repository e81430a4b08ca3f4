"""The metrics that name a DAG and its team."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from orchestrator.services.cluster.dag_figures import DagFigures

_LABELS = ("dag_id", "team")


def _timestamp(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


# A DAG for which one gives None has no such series.
_GAUGES: dict[str, tuple[str, Callable[[DagFigures], float | None]]] = {
    "paused": ("1 while the DAG is paused.", lambda dag: dag.paused),
    "late_seconds": ("How long a run has been due without starting.", lambda dag: dag.late_seconds),
    "last_success_timestamp_seconds": (
        "When a run last ended as a success.",
        lambda dag: _timestamp(dag.runs["success"].last_ended_at),
    ),
    "last_failure_timestamp_seconds": (
        "When a run last ended as a failure.",
        lambda dag: _timestamp(dag.runs["failed"].last_ended_at),
    ),
    "last_success_duration_seconds": (
        "How long the last run took that succeeded without being cleared or marked.",
        lambda dag: dag.runs["success"].last_seconds,
    ),
}


@dataclass
class DagMetrics(Collector):
    """Turns the figures of one scrape into metrics."""

    dags: Sequence[DagFigures]

    def collect(self) -> Iterator[Metric]:
        yield from self._of_runs()
        yield from self._of_tries()
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"orchestrator_dag_{name}", meaning, labels=_LABELS)
            for dag in self.dags:
                if (value := read(dag)) is not None:
                    gauge.add_metric((dag.dag_id, dag.team), value)
            yield gauge

    def _of_runs(self) -> Iterator[Metric]:
        labels = (*_LABELS, "state")
        ended = CounterMetricFamily("orchestrator_dag_runs", "Runs that ended.", labels=labels)
        took = SummaryMetricFamily(
            "orchestrator_dag_run_duration_seconds",
            "From start to end, of the runs that nobody cleared or marked.",
            labels=labels,
        )
        for dag in self.dags:
            for state, tally in dag.runs.items():
                ended.add_metric((dag.dag_id, dag.team, state), tally.ended)
                took.add_metric((dag.dag_id, dag.team, state), tally.timed, tally.seconds)
        yield from (ended, took)

    def _of_tries(self) -> Iterator[Metric]:
        ended = CounterMetricFamily(
            "orchestrator_task_tries", "Tries of tasks that ended.", labels=(*_LABELS, "outcome")
        )
        took = CounterMetricFamily(
            "orchestrator_task_try_seconds", "The time that those tries took.", labels=_LABELS
        )
        for dag in self.dags:
            for outcome, tally in dag.tries.items():
                ended.add_metric((dag.dag_id, dag.team, outcome), tally.ended)
            took.add_metric((dag.dag_id, dag.team), sum(t.seconds for t in dag.tries.values()))
        yield from (ended, took)
