"""The items of results that tasks are mapped over, kept so that each is read once, not n times."""

import threading
from collections import OrderedDict
from typing import NamedTuple

from orchestrator.core import limits
from orchestrator.core.errors import Conflict
from orchestrator.core.records import UNMAPPED
from orchestrator.core.states import FINAL_STATES
from orchestrator.protocol import xcom_codec
from orchestrator.store.db.database import Database
from orchestrator.store.runs import instances, xcoms
from orchestrator.store.runs.runs import Run

_MOST_BYTES = 2 * limits.XCOM_BYTES
_MOST_RESULTS = 64


class Result(NamedTuple):
    items: list[str]
    secrets: set[str]


class Items:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: OrderedDict[tuple[int, int, str], tuple[Result, int]] = OrderedDict()

    def of(self, database: Database, run: Run, task_id: str) -> Result:
        key = (run.pk, run.revision, task_id)
        with self._lock:
            if key not in self._recent:
                result = _read(database, run, task_id)
                self._recent[key] = (result, sum(map(len, result.items)))
                while len(self._recent) > 1 and self._is_full():
                    self._recent.popitem(last=False)
            self._recent.move_to_end(key)
            return self._recent[key][0]

    def _is_full(self) -> bool:
        size = sum(size for _, size in self._recent.values())
        return size > _MOST_BYTES or len(self._recent) > _MOST_RESULTS


def _read(database: Database, run: Run, task_id: str) -> Result:
    with database.connect() as db:
        if any(row.state not in FINAL_STATES for row in instances.of_run(db, run.pk, [task_id])):
            raise Conflict(f"The task {task_id!r}, which this one is mapped over, has not ended.")
        results, secrets = xcoms.results(db, run.pk, task_id)
    if results and results[0][0] == UNMAPPED:
        return Result(xcom_codec.split(results[0][1]), secrets)
    return Result([value for _, value in results], secrets)
