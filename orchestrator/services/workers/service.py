"""The `ClusterApi` that answers a worker's requests straight from the database."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import StartRun, UnstorableValue, UserCodeRequest
from orchestrator.services.workers import (
    attempts,
    background_jobs,
    bundles,
    heartbeats,
    refreshes,
    task_data,
    triggers,
)
from orchestrator.services.workers.handlers import Commit, OpenStore
from orchestrator.store.db.database import Database
from orchestrator.store.secrets.cipher import Cipher

_SUBJECTS = (attempts, background_jobs, bundles, heartbeats, refreshes, task_data, triggers)
HANDLERS = {kind: each for subject in _SUBJECTS for kind, each in subject.handlers.items()}


class WorkerService:
    """Answers batches of requests, each batch in one commit. It keeps nothing between them."""

    def __init__(
        self, database: Database, cipher: Cipher, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        """`sleep` passes the time while a request waits for the coordinator."""
        self._database, self._cipher, self._sleep = database, cipher, sleep

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        try:
            if len(requests) == 1 and isinstance(requests[0], StartRun):
                return [task_data.start_run(self._database, requests[0], self._sleep)]
            return self._answer_together(requests)
        except (sa.exc.StatementError, OverflowError) as error:
            if not all(isinstance(request, UserCodeRequest) for request in requests):
                raise
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise UnstorableValue(cause) from error

    def _answer_together(self, requests: Sequence[Request[Any]]) -> list[Any]:
        handlers = [HANDLERS[type(request)] for request in requests]
        commit = max(handler.commit for handler in handlers)
        if commit is Commit.EACH_STATEMENT and len(requests) == 1:
            connection = self._database.connect()
        else:
            connection = self._database.transaction(notify=commit is Commit.AND_NOTIFY)
        with connection as db:
            store = OpenStore(db, self._cipher)
            return [h.answer(store, r) for h, r in zip(handlers, requests, strict=True)]
