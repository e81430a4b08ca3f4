"""The chart in docs/performance.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path

SIDES = (("Airflow", "#9aa0a6"), ("orchestrator", "#1a73e8"))
LEFT, BAR_WIDTH, ROW = 80, 400, 50


def write_chart(file: Path, rates: Mapping[str, Sequence[float]]) -> None:
    most, height = max(map(max, rates.values())), 40 + ROW * len(rates)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#202124">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">Tasks a second, on 8 slots</text>',
    ]
    for row, (workload, pair) in enumerate(rates.items()):
        top = 34 + ROW * row
        parts.append(f'<text x="{LEFT - 10}" y="{top + 23}" text-anchor="end">{workload}</text>')
        for y, rate, (side, colour) in zip((top, top + 19), pair, SIDES, strict=True):
            width = BAR_WIDTH * rate / most
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="17" fill="{colour}"/>'
            )
            parts.append(f'<text x="{LEFT + width + 6:.0f}" y="{y + 13}">{rate:.1f} {side}</text>')
    file.write_text("\n".join([*parts, "</svg>\n"]))
