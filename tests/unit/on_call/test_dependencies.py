"""What a waiting DAG lacks, and the parts into which a network of DAGs is cut."""

import random
from datetime import UTC, datetime
from itertools import combinations

import pytest

from orchestrator.core.reporting.networks import Network
from orchestrator.core.scheduling.asset_conditions import is_met
from orchestrator.core.scheduling.asset_progress import progress
from orchestrator.core.spec.schedule import AllOf, AnyOf, AssetUpdated

KEYS = [f"uri:{name}" for name in "abcde"]


def any_condition(dice, depth=3):
    if not depth or dice.random() < 0.3:
        return AssetUpdated(dice.choice(KEYS))
    parts = tuple(any_condition(dice, depth - 1) for _ in range(dice.randint(1, 3)))
    return dice.choice((AllOf, AnyOf))(parts)


def holds(term, keys):
    if not term.parts:
        return f"uri:{term.name}" in keys
    return {"all": all, "any": any}[term.kind](holds(part, keys) for part in term.parts)


@pytest.mark.parametrize("seed", range(40))
def test_what_is_lacking_is_exactly_what_would_start_a_run(seed):
    dice = random.Random(seed)
    condition, waiting = any_condition(dice), set(dice.sample(KEYS, dice.randrange(3)))
    term = progress(condition, dict.fromkeys(waiting, datetime.now(UTC)), {})
    assert term.is_met == is_met(condition, waiting)
    for more in () if term.is_met else (set(c) for n in range(6) for c in combinations(KEYS, n)):
        assert holds(term.lacking(), more) == is_met(condition, waiting | more)


@pytest.mark.parametrize("seed", range(20))
def test_every_node_is_on_one_page_and_no_page_is_too_full(seed):
    dice = random.Random(seed)
    edges = [tuple(map(str, dice.sample(range(200), 2))) for _ in range(dice.randrange(1, 200))]
    pages = Network(edges).pages(25)
    assert sorted(node for page in pages for node in page) == sorted({n for e in edges for n in e})
    assert all(0 < len(page) <= 25 for page in pages)


def test_around_a_node_lies_what_is_upstream_and_downstream_and_no_sibling():
    network = Network(["ab", "bc", "cd", "bx", "yd", "de", "ed"])
    assert network.pages_around("c", 10) == [list("cbdae")]
    assert network.pages_around("c", 3) == [list("cbd"), list("cae")]


def test_a_hub_is_found_beside_a_page_of_its_consumers():
    network = Network([("hub", each) for each in "abcd"] + [("a", "z")])
    assert network.hubs_beside("abc", 5) == ["hub"]
