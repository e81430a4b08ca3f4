"""Which DAGs depend on each other, and so in which order they can stop."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from orchestrator.protocol.takeover import Links


class Tie(NamedTuple):
    """That `first` needs `second` to go on running for as long as it does itself."""

    first: str
    second: str
    sentence: str


def ties_among(dags: Iterable[Links]) -> set[Tie]:
    dags = list(dags)
    consumers = defaultdict(set)
    for dag in dags:
        for uri in dag.consumes:
            consumers[uri].add(dag.dag_id)
    known = {dag.dag_id for dag in dags}
    every = (tie for dag in dags for tie in _ties_of(dag, consumers))
    return {tie for tie in every if tie.first != tie.second and tie.second in known}


def _ties_of(dag: Links, consumers: dict[str, set[str]]) -> Iterator[Tie]:
    name = dag.dag_id
    for uri in dag.produces:
        for other in consumers.get(uri, ()):
            yield Tie(name, other, f"{other} waits for the asset {uri}, which {name} updates")
    for other in dag.waits_for:
        yield Tie(name, other, f"{name} has a sensor that waits for {other}")
    for other in dag.triggers:
        yield Tie(name, other, f"{name} triggers {other}")


def left_behind(
    ties: Iterable[Tie], moving: Collection[str], arrived: Collection[str]
) -> dict[str, list[str]]:
    """The DAGs that stay where they are, each with its ties to those that move."""
    found = defaultdict(list)
    for first, second, sentence in sorted(ties):
        for one, other in ((first, second), (second, first)):
            if one in moving and other not in moving and other not in arrived:
                found[other].append(sentence)
    return dict(sorted(found.items()))


Group = list[list[str]]  # tied DAGs, in the steps in which they stop. Those in a circle share one


def members(group: Group) -> list[str]:
    return [dag_id for step in group for dag_id in step]


def only(groups: Iterable[Group], kept: Collection[str]) -> list[Group]:
    """The groups without any other DAG."""
    steps = ([[dag_id for dag_id in step if dag_id in kept] for step in group] for group in groups)
    return [group for each in steps if (group := [step for step in each if step])]


def groups(ties: Iterable[Tie], moving: Collection[str]) -> list[Group]:
    """Split the DAGs into groups that have to move together."""
    edges = [(first, second) for first, second, _ in ties if first in moving and second in moving]
    group_of = {dag_id: frozenset({dag_id}) for dag_id in moving}
    for edge in edges:
        _merge(group_of, edge)
    found: dict[frozenset[str], Group] = {group_of[dag_id]: [] for dag_id in moving}
    for step in _steps(edges, moving):
        found[group_of[min(step)]].append(sorted(step))
    return list(found.values())


def _steps(edges: list[tuple[str, str]], moving: Collection[str]) -> list[frozenset[str]]:
    step_of = {dag_id: frozenset({dag_id}) for dag_id in sorted(moving)}
    while True:
        earlier: dict[frozenset[str], list[frozenset[str]]] = {
            step: [] for step in step_of.values()
        }
        for first, second in sorted(edges):
            if step_of[first] != step_of[second]:
                earlier[step_of[second]].append(step_of[first])
        try:
            return list(TopologicalSorter(earlier).static_order())
        except CycleError as error:
            _merge(step_of, [dag_id for step in error.args[1] for dag_id in step])


def _merge(set_of: dict[str, frozenset[str]], dag_ids: Iterable[str]) -> None:
    merged = frozenset().union(*(set_of[dag_id] for dag_id in dag_ids))
    set_of.update(dict.fromkeys(merged, merged))
