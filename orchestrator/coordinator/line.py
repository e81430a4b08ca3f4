"""DAGs that wait for the coordinator's attention."""

from collections import OrderedDict
from collections.abc import Iterable

# Keeps a step short when many DAGs are due at once, so that hand-offs go on in between.
_DAGS_PER_STEP = 50


class Line:
    """Each is in it once, and first come is first served: busy DAGs cannot keep another out."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[str, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, dag_id: str) -> None:
        self._waiting[dag_id] = None

    def update(self, dag_ids: Iterable[str]) -> None:
        for dag_id in dag_ids:
            self.add(dag_id)

    def clear(self) -> None:
        self._waiting.clear()

    def take_some(self) -> list[str]:
        count = min(len(self._waiting), _DAGS_PER_STEP)
        # Sorted, so that their rows are always locked in one order.
        return sorted(self._waiting.popitem(last=False)[0] for _ in range(count))
