from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.slowness import usual_if_much_slower
from orchestrator.core.reporting.spans import start_of

NOW = datetime(2026, 3, 5, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("span", "hours"),
    [
        *(("24h", 24), (" 24 H ", 24), ("90m", 1.5), ("90 minutes", 1.5), ("1.5h", 1.5)),
        *(("7d", 168), ("2 days", 48), ("1w", 168), ("3600s", 1), ("2026-03-05", 12)),
        ("2026-03-05T12:00+02:00", 2),
    ],
)
def test_a_span_is_a_length_of_time_or_a_date(span, hours):
    assert start_of(span, NOW) == NOW - timedelta(hours=hours)


@pytest.mark.parametrize("span", ["", "24", "h", "-3h", "5ms", "1 month", "9" * 30 + "d"])
def test_anything_else_is_refused_with_an_example(span):
    with pytest.raises(BadInput, match="24h"):
        start_of(span, NOW)


def test_a_span_longer_than_the_calendar_covers_everything():
    assert start_of("999999w", NOW).year < 1970


@pytest.mark.parametrize(
    ("seconds", "earlier", "usual"),
    [
        (3600, [600, 620, 590], 600),
        (1500, [600, 620, 590], None),  # slower, but not by much
        (3600, [600, 620], None),  # too little history
        (4, [0.1, 0.1, 0.1], None),  # a worker's busy moment
        (20, [0.1, 0.1, 0.1], 0.1),
        (16, [4, 4, 4], None),
        (3600, [60, 3500, 60, 3400, 60], None),  # it has heavy days
        (3600, [3500, 3400, *[60] * 8], 60),  # it has turned slow lately
    ],
)
def test_only_a_task_far_outside_its_history_is_much_slower(seconds, earlier, usual):
    assert usual_if_much_slower(seconds, earlier) == usual
