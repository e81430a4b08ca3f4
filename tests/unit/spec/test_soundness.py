import random
from datetime import UTC, datetime, timedelta

import pytest
from dateutil.relativedelta import relativedelta
from support.specs import dag, random_dag, task

from orchestrator.core.spec.schedule import Delta, DeltaIntervals, Schedule
from orchestrator.core.spec.soundness import flaws, is_positive


def test_ordinary_dags_have_no_flaw():
    assert not [flaw for seed in range(50) for flaw in flaws(random_dag(random.Random(seed), 8))]


@pytest.mark.parametrize(
    "spec",
    [
        dag(task("a"), dag_id="a/../b c"),
        dag(task("a", pool_slots=-1000)),
        dag(task("a", "unknown")),
        dag(task("a"), task("a")),
        dag(task("a"), schedule=Schedule(DeltaIntervals(Delta(-365 * 86400, 12)))),
    ],
)
def test_what_no_file_could_have_built_is_a_flaw(spec):
    assert len(list(flaws(spec))) == 1


def test_a_positive_period_moves_every_date_forward():
    rng, positive = random.Random(0), 0
    for _ in range(3000):
        months, days = rng.randint(-3, 3), rng.randint(-95, 95)
        date = datetime(2023, 1, 1, tzinfo=UTC) + timedelta(rng.randrange(800))
        if is_positive(Delta(days * 86400, months)):
            positive += 1
            assert date + relativedelta(months=months, days=days) > date
    assert positive > 1000
