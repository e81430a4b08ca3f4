"""The order in which tied DAGs stop."""

import random

from orchestrator.cli.takeover import ties
from orchestrator.protocol.takeover import Links


def reachable(edges, start):
    seen, waiting = {start}, [start]
    while waiting:
        here = waiting.pop()
        new = {second for first, second in edges if first == here} - seen
        seen |= new
        waiting += new
    return seen


def test_a_dag_stops_before_those_it_needs_and_only_a_circle_shares_a_step():
    for seed in range(200):
        chance, names = random.Random(seed), list("abcdefgh")
        links = [
            Links(name, triggers=tuple(chance.sample(names, chance.randrange(3)))) for name in names
        ]
        found, moving = ties.ties_among(links), chance.sample(names, 6)
        groups = ties.groups(found, moving)
        assert sorted(name for group in groups for name in ties.members(group)) == sorted(moving)
        place = {
            n: (g, s)
            for g, group in enumerate(groups)
            for s, step in enumerate(group)
            for n in step
        }
        edges = {(first, second) for first, second, _ in found if {first, second} <= set(moving)}
        both_ways = edges | {edge[::-1] for edge in edges}
        for one in moving:
            assert {n for n in moving if place[n][0] == place[one][0]} == reachable(both_ways, one)
            for other in reachable(edges, one):
                is_circle = one in reachable(edges, other)
                assert place[one] == place[other] if is_circle else place[one] < place[other]


def test_a_dag_that_has_moved_already_is_not_left_behind():
    links = [Links("a", produces=("x",)), Links("b", consumes=("x",)), Links("c", waits_for=("a",))]
    assert ties.left_behind(ties.ties_among(links), ["a"], ["c"]) == {
        "b": ["b waits for the asset x, which a updates"]
    }
