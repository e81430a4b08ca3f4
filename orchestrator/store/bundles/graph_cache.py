"""A cache of the graphs of the DAG versions that were used last."""

import threading

import sqlalchemy as sa
from cachetools import LRUCache

from orchestrator.core.spec.graph import Graph
from orchestrator.store.bundles import dags

# A graph weighs by its tasks, so thousands of small DAGs that are due together all fit.
_MOST_WEIGHT = 60_000
# However large they are, there is room for this many.
_LEAST_GRAPHS = 256


def _weight(graph: Graph) -> int:
    return min(20 + len(graph.tasks), _MOST_WEIGHT // _LEAST_GRAPHS)


class GraphCache:
    """Graphs by DAG version, for any thread. A stored version never changes, so none goes stale."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._graphs: LRUCache[int, Graph] = LRUCache(_MOST_WEIGHT, _weight)

    def get(self, db: sa.Connection, dag_version_id: int) -> Graph:
        with self._lock:
            graph = self._graphs.get(dag_version_id)
        if graph is None:
            graph = Graph(dags.spec(db, dag_version_id))
            with self._lock:
                self._graphs[dag_version_id] = graph
        return graph
