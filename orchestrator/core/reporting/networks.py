"""Choosing which part of a large network of DAGs and assets to show on each page."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set


class Network:
    """Nodes, by their ids, with directed edges that may form circles."""

    def __init__(self, edges: Iterable[tuple[str, str]]) -> None:
        self._after: defaultdict[str, set[str]] = defaultdict(set)
        self._before: defaultdict[str, set[str]] = defaultdict(set)
        self._beside: defaultdict[str, set[str]] = defaultdict(set)
        for source, target in edges:
            self._after[source].add(target)
            self._before[target].add(source)
            self._beside[source].add(target)
            self._beside[target].add(source)

    def neighbours(self, node: str) -> Set[str]:
        return self._beside.get(node, frozenset())

    def pages_around(self, centre: str, size: int) -> list[list[str]]:
        """What is upstream and downstream of a node, the nearest first. Each page has the node."""
        others = self._reach([centre])[1:]
        return [[centre, *part] for part in _cut(others, size - 1)] or [[centre]]

    def pages(self, size: int, near: Collection[str] | None = None) -> list[list[str]]:
        """All nodes, or those upstream and downstream of some. The largest family comes first.

        A family, whose nodes are connected, is split only if it is larger than a page.
        """
        left = set(self._beside if near is None else self._reach(near))
        beside = {node: self.neighbours(node) & left for node in left}
        families = []
        for node in sorted(left, key=lambda node: (near is not None and node not in near, node)):
            if node in left:
                families.append(list(_distances([node], beside)))
                left.difference_update(families[-1])
        pages: list[list[str]] = []
        for family in sorted(families, key=len, reverse=True):
            if pages and len(pages[-1]) + len(family) <= size:
                pages[-1] += family
            else:
                pages += _cut(family, size)
        return pages

    def hubs_beside(self, page: Collection[str], most: int) -> list[str]:
        """The nodes off a page that hold several of its nodes together, the busiest first."""
        shown = set(page)
        ties = Counter(other for node in page for other in sorted(self.neighbours(node) - shown))
        return [node for node, count in ties.most_common(most) if count > 2]

    def _reach(self, starts: Collection[str]) -> list[str]:
        up, down = (_distances(starts, way) for way in (self._before, self._after))
        nearest = {node: min(far, up.get(node, far)) for node, far in (up | down).items()}
        return sorted(nearest, key=lambda node: (nearest[node], node not in up, node))


def _distances(starts: Collection[str], leads_to: Mapping[str, Set[str]]) -> dict[str, int]:
    """Each node that can be reached, in the order of a breadth-first search."""
    found, queue = dict.fromkeys(starts, 0), list(starts)
    for node in queue:
        for other in sorted(each for each in leads_to.get(node, ()) if each not in found):
            found[other] = found[node] + 1
            queue.append(other)
    return found


def _cut(nodes: list[str], size: int) -> Iterator[list[str]]:
    return (nodes[start : start + size] for start in range(0, len(nodes), size))
