"""The table from each type of request to the function that answers it."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from orchestrator.protocol.cluster.interface import Request
from orchestrator.store.secrets.cipher import Cipher

T = TypeVar("T")
R = TypeVar("R", bound=Request[Any])


class Commit(IntEnum):
    """What a handler needs of the database. A batch gets the most that any handler needs."""

    EACH_STATEMENT = 0  # which saves two round trips
    TOGETHER = 1
    AND_NOTIFY = 2  # together, and then wake the coordinator


class Sender(NamedTuple):
    """The worker that a request comes from, as its token shows."""

    worker_id: str
    token_id: int | None = None
    team: str | None = None  # None for a shared worker

    @property
    def is_local(self) -> bool:
        """Whether it has the database in its own process, so that nothing can be kept from it."""
        return self.token_id is None


class OpenStore(NamedTuple):
    """What a handler works with: a connection, the key to the secrets, and who is asking."""

    db: sa.Connection
    cipher: Cipher
    sender: Sender


class Handler(NamedTuple):
    """The function that answers one type of request, and how it must be committed."""

    answer: Callable[[OpenStore, Any], object]
    commit: Commit


class Handlers(dict[type, Handler]):
    """The handlers of one subject, by the type of their request."""

    def of(
        self, kind: type[Request[T]], commit: Commit = Commit.EACH_STATEMENT
    ) -> Callable[[Callable[[OpenStore, R], T]], Callable[[OpenStore, R], T]]:
        """Decorate the function that answers requests of this kind."""

        def add(answer: Callable[[OpenStore, R], T]) -> Callable[[OpenStore, R], T]:
            self[kind] = Handler(answer, commit)
            return answer

        return add
