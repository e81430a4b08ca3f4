"""Answering workers' requests from the database: for the gateway, and for `run` and tests."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import BadInput
from orchestrator.protocol.cluster.attempts import (
    AppendLog,
    ClaimAttempt,
    ReportOutcome,
    SetRendered,
)
from orchestrator.protocol.cluster.heartbeats import Beat
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.remote_logs import KeepLogRemotely
from orchestrator.protocol.cluster.task_data import UnstorableValue, UserCodeRequest
from orchestrator.services.workers import (
    attempts,
    background_jobs,
    bundles,
    heartbeats,
    marked_runs,
    previews,
    refreshes,
    remote_logs,
    task_data,
    triggered_runs,
    triggers,
)
from orchestrator.services.workers.handlers import Commit, OpenStore, Sender
from orchestrator.store.db import locks
from orchestrator.store.db.database import Database
from orchestrator.store.secrets.cipher import Cipher

_SUBJECTS = (
    attempts,
    background_jobs,
    bundles,
    heartbeats,
    marked_runs,
    previews,
    refreshes,
    remote_logs,
    task_data,
    triggered_runs,
    triggers,
)
HANDLERS = {kind: each for subject in _SUBJECTS for kind, each in subject.handlers.items()}
# These come from every worker all the time, and each writes only a few rows of its own.
_SHARE_A_COMMIT = {ClaimAttempt, KeepLogRemotely, AppendLog, SetRendered, ReportOutcome, Beat}


class Batch(NamedTuple):
    """The requests that one worker has sent at once. They commit whole, or not at all."""

    sender: Sender
    requests: Sequence[Request[Any]]

    @property
    def can_share_a_commit(self) -> bool:
        return all(type(request) in _SHARE_A_COMMIT for request in self.requests)


class WorkerService:
    """Answers batches of requests. It keeps nothing between them."""

    def __init__(self, database: Database, cipher: Cipher) -> None:
        self._database, self._cipher = database, cipher

    def answer(self, batch: Batch) -> list[Any]:
        """Answer one batch, in a commit of its own."""
        try:
            return self.answer_together([batch])[0]
        except (sa.exc.StatementError, OverflowError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            if all(isinstance(request, UserCodeRequest) for request in batch.requests):
                raise UnstorableValue(cause) from error
            if isinstance(error, sa.exc.DataError | OverflowError):
                raise BadInput(f"The database cannot store that: {cause}") from error
            raise

    def answer_together(self, batches: Sequence[Batch]) -> list[list[Any]]:
        """Answer batches in one commit. If one of them raises, none has had any effect."""
        commits = [HANDLERS[type(r)].commit for batch in batches for r in batch.requests]
        if commits == [Commit.EACH_STATEMENT]:
            connection = self._database.connect()
        else:
            connection = self._database.transaction(notify=Commit.AND_NOTIFY in commits)
        with connection as db:
            if len(batches) > 1:
                locks.wait_only_briefly(db)
            return [self._answer(db, batch) for batch in batches]

    def _answer(self, db: sa.Connection, batch: Batch) -> list[Any]:
        store = OpenStore(db, self._cipher, batch.sender)
        return [HANDLERS[type(request)].answer(store, request) for request in batch.requests]


class LocalCluster:
    """The `ClusterApi` of a worker that has the database in its own process, and needs no token."""

    def __init__(self, database: Database, cipher: Cipher, worker_id: str) -> None:
        self._service, self._sender = WorkerService(database, cipher), Sender(worker_id)

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        return self._service.answer(Batch(self._sender, requests))
