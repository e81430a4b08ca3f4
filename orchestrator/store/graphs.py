"""The graphs of the DAG versions that were used last. A stored version never changes."""

import threading
from collections import OrderedDict

import sqlalchemy as sa

from orchestrator.core.graph import Graph
from orchestrator.store import dags

_MOST = 256


class Graphs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: OrderedDict[int, Graph] = OrderedDict()

    def get(self, db: sa.Connection, dag_version_id: int) -> Graph:
        graph = self._recent.get(dag_version_id) or Graph(dags.spec(db, dag_version_id))
        with self._lock:
            self._recent[dag_version_id] = graph
            self._recent.move_to_end(dag_version_id)
            if len(self._recent) > _MOST:
                self._recent.popitem(last=False)
        return graph
