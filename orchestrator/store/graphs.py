"""The graphs of the DAG versions that were used last. A stored version never changes."""

import threading
from collections import OrderedDict

import sqlalchemy as sa

from orchestrator.core.graph import Graph
from orchestrator.store import dags

# Both must be passed before one is dropped: thousands of small DAGs may be due together.
_MOST_GRAPHS = 256
_MOST_WEIGHT = 60_000


def _weight(graph: Graph) -> int:
    return 20 + len(graph.tasks)


class Graphs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: OrderedDict[int, Graph] = OrderedDict()
        self._weight = 0

    def get(self, db: sa.Connection, dag_version_id: int) -> Graph:
        graph = self._recent.get(dag_version_id) or Graph(dags.spec(db, dag_version_id))
        with self._lock:
            if dag_version_id not in self._recent:
                self._recent[dag_version_id] = graph
                self._weight += _weight(graph)
            self._recent.move_to_end(dag_version_id)
            while len(self._recent) > _MOST_GRAPHS and self._weight > _MOST_WEIGHT:
                self._weight -= _weight(self._recent.popitem(last=False)[1])
        return graph
