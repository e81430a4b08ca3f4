"""When a task is much slower than its own history, and not just a little."""

from collections.abc import Sequence
from statistics import median

FEWEST_EARLIER = 3
LEAST_EXCESS_SECONDS = 5.0


def usual_if_much_slower(seconds: float, earlier: Sequence[float]) -> float | None:
    """Return how long a task usually takes, if it has now taken far longer than that."""
    if len(earlier) < FEWEST_EARLIER:
        return None
    usual = median(earlier)
    # A short task must stand out more, or every busy moment of a worker would count.
    stands_out = seconds >= max(3 * usual, min(usual + 60, 10 * usual + LEAST_EXCESS_SECONDS))
    # Some tasks have heavy days. But one that has turned slow lately is still news.
    is_rare = sum(past > seconds / 2 for past in earlier) <= len(earlier) / 3
    return usual if stands_out and is_rare else None
