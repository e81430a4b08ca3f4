"""Checking the token of a worker at the gateway, without a query for each of its requests."""

import time

from orchestrator.core.permissions import Role
from orchestrator.protocol.cluster.heartbeats import worker_id_suffix
from orchestrator.protocol.cluster.wire import TokenRefused
from orchestrator.services.access.tokens import TRUSTED_SECONDS
from orchestrator.services.workers.handlers import Sender
from orchestrator.store.access import tokens
from orchestrator.store.db.database import Database


class WorkerTokens:
    """Remembers for a moment the tokens that were found to be those of workers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._checked: dict[str, tuple[tokens.Token, float]] = {}  # by secret

    def recall(self, secret: str, worker_id: str) -> Sender | None:
        """Return the sender if its token has just been checked. It never blocks."""
        token, until = self._checked.get(secret, (None, 0.0))
        return _sender(token, worker_id) if token and time.monotonic() < until else None

    def check(self, secret: str, worker_id: str) -> Sender:
        """Return the sender, or raise TokenRefused."""
        if sender := self.recall(secret, worker_id):
            return sender
        until = time.monotonic() + TRUSTED_SECONDS
        with self._database.connect() as db:
            token = tokens.verify(db, secret)
        if token is None:
            self._checked.pop(secret, None)
            raise TokenRefused("The worker's token is unknown, expired or revoked.")
        if token.role is not Role.WORKER:
            raise TokenRefused(
                f"The token {token.name!r} has the role {token.role}. A worker needs one from "
                "`orchestrator tokens create NAME --role worker`."
            )
        self._checked[secret] = token, until
        return _sender(token, worker_id)


def _sender(token: tokens.Token, worker_id: str) -> Sender:
    if worker_id and not worker_id.endswith(worker_id_suffix(token.id)):
        raise TokenRefused(f"That is the id of no worker that has the token {token.name!r}.")
    return Sender(worker_id, token.id, token.team)
