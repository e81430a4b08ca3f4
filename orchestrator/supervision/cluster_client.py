"""A worker's client of the cluster: typed calls that outlast an outage, and caches of answers."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

from cachetools import LRUCache, cached

from orchestrator.core import limits
from orchestrator.core.errors import NotFound
from orchestrator.core.records import UNMAPPED, TaskInfo
from orchestrator.process.outages import retry_on_outage
from orchestrator.protocol.cluster.attempts import Claim, GetRun, RunRecord
from orchestrator.protocol.cluster.interface import ClusterApi, Request
from orchestrator.protocol.cluster.task_data import MappedInput, ReadMappedInput

T = TypeVar("T")
LogUrl = Callable[[str, str, TaskInfo | None], str]  # from a DAG id, a run id and perhaps a task

_CACHED_RUNS = 64
# Twice the largest XCom, and at most 64 results however small.
_CACHED_INPUT_BYTES = 2 * limits.XCOM_BYTES
_SMALLEST_INPUT_BYTES = _CACHED_INPUT_BYTES // 64


class ClusterClient:
    """Sends requests to a `ClusterApi`. One is shared by all the threads of a worker."""

    def __init__(self, api: ClusterApi, log_url: LogUrl) -> None:
        self._api, self.log_url = api, log_url
        self._runs = lru_cache(maxsize=_CACHED_RUNS)(self._fetch_run)
        # The condition makes the tasks of one mapping wait for one read, not make one each.
        inputs: LRUCache[Any, MappedInput] = LRUCache(_CACHED_INPUT_BYTES, _size_of)
        self._inputs = cached(inputs, condition=threading.Condition())(self._fetch_input)

    def call(self, request: Request[T], *, preceded_by: Sequence[Request[None]] = ()) -> T:
        """Send a request, in one batch with any that precede it. Repeat it through an outage."""
        return retry_on_outage(lambda: self.call_once(request, preceded_by=preceded_by))

    def call_once(self, request: Request[T], *, preceded_by: Sequence[Request[None]] = ()) -> T:
        """Like `call`, but raise Unreachable at once."""
        answer: T = self._api.send([*preceded_by, request])[-1]
        return answer

    def run_of(self, claim: Claim) -> RunRecord:
        return self._runs(claim.run_pk, claim.run_revision)

    def mapped_input(self, run: RunRecord, task_id: str) -> MappedInput:
        """The result of a task that others are mapped over: read once, not once for each item."""
        return self._inputs(run.pk, run.revision, task_id)

    def _fetch_run(self, pk: int, revision: int) -> RunRecord:
        if (run := self.call(GetRun(pk))) is None:
            raise NotFound("The task's run has been deleted.")
        return run

    def _fetch_input(self, run_pk: int, revision: int, task_id: str) -> MappedInput:
        return self.call(ReadMappedInput(run_pk, task_id))


def _size_of(result: MappedInput) -> int:
    """One that is larger than the whole cache is kept too, alone."""
    size = sum(map(len, result.items))
    return min(max(size, _SMALLEST_INPUT_BYTES), _CACHED_INPUT_BYTES)


def log_url_on(server: str) -> LogUrl:
    """Link to the pages of this server."""

    def log_url(dag_id: str, run_id: str, task: TaskInfo | None) -> str:
        url = f"{server.rstrip('/')}/dags/{quote(dag_id, '')}/runs/{quote(run_id, '')}"
        if task is None:
            return url
        index = "" if task.map_index == UNMAPPED else f"&map_index={task.map_index}"
        return f"{url}/tasks/{quote(task.task_id, '')}/log?attempt={max(1, task.tries)}{index}"

    return log_url
