"""What a receiver of metrics has to offer."""

from collections.abc import Mapping
from typing import Literal, Protocol

Tags = Mapping[str, object]
# A `timing` is in milliseconds, and a `gauge_change` is added to its gauge.
Kind = Literal["count", "gauge", "gauge_change", "timing"]


class Sink(Protocol):
    """One kind of receiver."""

    def send(self, kind: Kind, name: str, value: float, tags: dict[str, str], rate: float) -> None:
        """Send a measurement, or keep it for the next export. `rate` is the share that is sent."""

    def close(self) -> None:
        """Send what is kept."""
