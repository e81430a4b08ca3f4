"""The metrics that add up attempts, kept apart by who may read the attempts' DAGs."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import INF, floatToGoString

from orchestrator.core.permissions import Principal
from orchestrator.services.cluster.monitoring import EndedAttempt, Readers

_HAND_OFF_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, INF)
_USUAL_OUTCOMES = ("success", "failed", "skipped")


@dataclass
class _Counts(Collector):
    outcomes: Counter[str] = field(default_factory=Counter)
    hand_offs: Counter[int] = field(default_factory=Counter)  # by bucket
    hand_off_seconds: float = 0

    def collect(self) -> Iterator[Metric]:
        ended = CounterMetricFamily(
            "orchestrator_attempts", "Attempts that ended.", labels=["outcome"]
        )
        for outcome in dict.fromkeys((*_USUAL_OUTCOMES, *self.outcomes)):
            ended.add_metric([outcome], self.outcomes[outcome])
        yield ended
        so_far = accumulate(self.hand_offs[bucket] for bucket in range(len(_HAND_OFF_BUCKETS)))
        yield HistogramMetricFamily(
            "orchestrator_hand_off_seconds",
            "From queued to running.",
            buckets=list(zip(map(floatToGoString, _HAND_OFF_BUCKETS), so_far, strict=True)),
            sum_value=self.hand_off_seconds,
        )


class AttemptCounts:
    """The attempts that have ended since this server started."""

    def __init__(self) -> None:
        self._by_readers: dict[Readers | None, _Counts] = defaultdict(_Counts)

    def add(self, ended: Iterable[EndedAttempt]) -> None:
        for attempt in ended:
            counts = self._by_readers[attempt.readers]
            counts.outcomes[attempt.outcome] += 1
            counts.hand_offs[bisect_left(_HAND_OFF_BUCKETS, attempt.hand_off_seconds)] += 1
            counts.hand_off_seconds += attempt.hand_off_seconds

    def seen_by(self, caller: Principal) -> Collector:
        total = _Counts()
        for readers, counts in self._by_readers.items():
            if readers is None or readers.include(caller):
                total.outcomes += counts.outcomes
                total.hand_offs += counts.hand_offs
                total.hand_off_seconds += counts.hand_off_seconds
        return total
