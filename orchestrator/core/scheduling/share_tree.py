"""A tree of heaps that says whose turn it is: which team's, then which DAG's, then which run's.

A change costs a push at each level, however many wait.
"""

import heapq
from collections.abc import Hashable
from itertools import count
from typing import Literal

Rank = tuple[int, int, int]  # the lowest goes first
# What a node competes with its siblings by:
# - "slots": the fewest slots held, then priority, then its turn.
# - "priority": priority, then the fewest slots held, then its turn.
# - "child": whatever its first child does.
Order = Literal["slots", "priority", "child"]

next_turn = count().__next__


class Node:
    """A party that waits for slots or holds some. It leaves the tree when it does neither."""

    def __init__(self, parent: "Node | None", key: Hashable, order: Order) -> None:
        self.parent, self.key, self._order = parent, key, order
        self.children: dict[Hashable, Node] = {}
        self.held = 0
        self.turn = next_turn()  # when it came, or last took or gave back a slot
        self.is_blocked = False  # it is passed over, with all below it
        self._entry: tuple[Rank, int, Node] | None = None  # in its parent's heap; others are stale
        self._heap: list[tuple[Rank, int, Node]] = []
        if parent:
            parent.children[key] = self

    def child(self, key: Hashable, order: Order) -> "Node":
        return self.children.get(key) or Node(self, key, order)

    def first(self) -> "Node | None":
        """Return the child whose turn it is, if any has something that waits."""
        heap = self._heap
        while heap and heap[0] is not heap[0][2]._entry:
            heapq.heappop(heap)
        return heap[0][2] if heap else None

    def urgency(self) -> int:
        """The priority of the task that it would start, negated. It must have one."""
        assert self._entry is not None
        return self._entry[0][self._order == "slots"]

    def rank(self) -> Rank | None:
        if (first := self.first()) is None:
            return None
        if self._order == "child":
            return self._heap[0][0]
        if self._order == "slots":
            return self.held, first.urgency(), self.turn
        return first.urgency(), self.held, self.turn

    def is_needed(self) -> bool:
        return bool(self.children or self.held)

    def count(self, slots: int) -> None:
        """Note that it, and so each node above it, has taken or given back a slot."""
        node: Node | None = self
        turn = next_turn()
        while node:
            node.held, node.turn, node = node.held + slots, turn, node.parent
        self.update()

    def update(self) -> None:
        """Put it, and each node above it, in its place after a change."""
        node = self
        while parent := node.parent:
            if (rank := None if node.is_blocked else node.rank()) is None:
                node._entry = None
                if not node.is_needed():
                    parent.children.pop(node.key, None)
            elif node._entry is None or rank != node._entry[0]:
                node._entry = (rank, next_turn(), node)
                parent._push(node._entry)
            node = parent

    def _push(self, entry: "tuple[Rank, int, Node]") -> None:
        heapq.heappush(self._heap, entry)
        if len(self._heap) > 2 * len(self.children) + 8:
            self._heap = [each for each in self._heap if each is each[2]._entry]
            heapq.heapify(self._heap)
