"""When a worker counts as lost. It needs no agreement between clocks."""

from collections.abc import Iterable
from typing import NamedTuple

from orchestrator.core.transport import Beats

DEFAULT_LEASE_SECONDS = 30.0
BEATS_PER_LEASE = 12
# A worker kills its attempts this far into a lease, counted from when its last beat was sent.
SELF_FENCE = 0.75
LEASES_WITHOUT_DATABASE = 20
_LONGEST_BLINK = 4.0


class Pulse(NamedTuple):
    worker_id: str
    beats: int  # as the database has it
    lease_seconds: float


class Liveness:
    """Lost means: both stores could be read for a whole lease, and neither showed a new beat."""

    def __init__(self) -> None:
        self._heard: dict[str, tuple[int, float]] = {}
        self._last_look: float | None = None

    def lost(self, now: float, pulses: Iterable[Pulse], broker: Beats | None) -> list[Pulse]:
        watched = self._last_look is not None and now - self._last_look < _LONGEST_BLINK
        before, self._heard = self._heard if watched else {}, {}
        if broker is None or now - broker.read_at > _LONGEST_BLINK:
            self._last_look = None
            return []
        self._last_look = now
        lost = []
        for pulse in pulses:
            # Two threads count the beats, so a change in either is news.
            count = hash((pulse.beats, broker.counts.get(pulse.worker_id)))
            known, since = before.get(pulse.worker_id, (None, now))
            self._heard[pulse.worker_id] = (count, since if count == known else now)
            if count == known and broker.read_at - since > pulse.lease_seconds:
                lost.append(pulse)
        return lost
