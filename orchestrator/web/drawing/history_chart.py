"""Where the marks go in the chart of a task's history: a column for each run, in three plots."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from orchestrator.core.spec.sizes import format_size
from orchestrator.services.runs.histories import TaskInRun
from orchestrator.web import formatting

WIDTH = 420
_WIDEST_COLUMN = 40
_HEADING = 30  # above each plot


class Plot(NamedTuple):
    """One figure over the runs, on a scale that starts at zero."""

    title: str
    summary: str
    top: int
    bottom: int
    points: list[float | None]  # the y of each run that has the figure
    median: float | None


class Chart(NamedTuple):
    """The plots of duration, tries and memory, whose columns line up."""

    column: float
    plots: list[Plot]

    @property
    def height(self) -> int:
        return self.plots[-1].bottom + 20

    def centre(self, number: int) -> float:
        return round((number + 0.5) * self.column, 1)


def chart_of(entries: Sequence[TaskInRun]) -> Chart:
    figures: list[tuple[str, int, list[float | None], Callable[[float], str]]] = [
        ("Duration", 100, [each.seconds for each in entries], formatting.span),
        ("Tries", 30, [each.tries or None for each in entries], "{:g}".format),
        ("Peak memory", 50, [e.peak_memory_bytes for e in entries], lambda n: format_size(int(n))),
    ]
    plots: list[Plot] = []
    for title, height, values, write in figures:
        top = _HEADING + (plots[-1].bottom + 8 if plots else 0)
        plots.append(_plot(title, top, top + height, values, write))
    return Chart(min(_WIDEST_COLUMN, WIDTH / len(entries)), plots)


def _plot(
    title: str, top: int, bottom: int, values: list[float | None], write: Callable[[float], str]
) -> Plot:
    if not (known := [value for value in values if value is not None]):
        return Plot(title, "not measured", top, bottom, values, None)
    most, usual = max(known), median(known)

    def y_of(value: float | None) -> float | None:
        return None if value is None else round(bottom - (bottom - top) * value / (most or 1), 1)

    summary = f"median {write(usual)}, at most {write(most)}"
    return Plot(title, summary, top, bottom, [*map(y_of, values)], y_of(usual))
