"""Connections and transactions, on Postgres for a cluster and on SQLite for a single run."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol

import sqlalchemy as sa

from orchestrator.core.errors import Unreachable

_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)


class DatabaseOutage(Unreachable):
    """The database did not do it, this time.

    `condition` is the driver's name for the cause, such as DiskFull, if Postgres gave one.
    """

    def __init__(self, message: str, condition: str = "") -> None:
        super().__init__(message)
        self.condition = condition


class Listener(Protocol):
    """How the coordinator waits to be woken."""

    def wait(self, seconds: float) -> None:
        """Return when a transaction has notified since the last call, or after `seconds`."""

    def close(self) -> None: ...


class Database(ABC):
    """The database, as a source of connections and transactions.

    Connections are in autocommit, so a lone statement costs one round trip.
    """

    engine: sa.Engine

    @abstractmethod
    def connect(self) -> AbstractContextManager[sa.Connection]:
        """Lend a connection on which each statement commits by itself. Raises Unreachable."""

    @abstractmethod
    def listen(self) -> Listener: ...

    @abstractmethod
    def _begin(self, db: sa.Connection) -> None: ...

    @abstractmethod
    def _end(self, db: sa.Connection, statement: str, *, notify: bool) -> None: ...

    @contextmanager
    def transaction(self, *, notify: bool = False) -> Iterator[sa.Connection]:
        """Lend a connection in a transaction. With `notify`, wake the coordinator after the commit.

        Unreachable does not mean "not written": it may be only the reply that was lost.
        """
        with self.connect() as db:
            self._begin(db)
            try:
                yield db
                self._end(db, "COMMIT", notify=notify)
            except BaseException:
                with suppress(sa.exc.SQLAlchemyError):
                    self._end(db, "ROLLBACK", notify=False)
                raise

    def close(self) -> None:
        self.engine.dispose()


def is_outage(error: BaseException) -> bool:
    """Whether the same call may well succeed later. Deadlocks and timeouts count."""
    if isinstance(error, sa.exc.DBAPIError):
        # Class 54 is "program limit exceeded": the statement itself is at fault.
        hopeless = (getattr(error.orig, "pgcode", None) or "").startswith("54")
        return error.connection_invalidated or (isinstance(error, _OUTAGES) and not hopeless)
    return isinstance(error, sa.exc.TimeoutError | Unreachable)
