"""Connections and transactions, on Postgres for a cluster and on SQLite for a single run."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from orchestrator.core.errors import Unreachable
from orchestrator.store.tables import metadata

T = TypeVar("T")
log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600.0
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)


class Listener(Protocol):
    def wait(self, seconds: float) -> None:
        """Return when a transaction has rung since the last call, or after `seconds`."""

    def close(self) -> None: ...


class Database(ABC):
    """Connections are in autocommit, so a lone statement costs one round trip."""

    engine: sa.Engine

    @abstractmethod
    def connect(self) -> AbstractContextManager[sa.Connection]:
        """Each statement commits by itself. Raises Unreachable."""

    @abstractmethod
    def listen(self) -> Listener: ...

    @abstractmethod
    def _begin(self, db: sa.Connection) -> None: ...

    @abstractmethod
    def _end(self, db: sa.Connection, statement: str, *, ring: bool) -> None: ...

    @contextmanager
    def transaction(self, *, ring: bool = False) -> Iterator[sa.Connection]:
        """With `ring`, wake the coordinator afterwards. Unreachable does not mean "not written"."""
        with self.connect() as db:
            self._begin(db)
            try:
                yield db
                self._end(db, "COMMIT", ring=ring)
            except BaseException:
                with suppress(sa.exc.SQLAlchemyError):
                    self._end(db, "ROLLBACK", ring=False)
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


def patiently(action: Callable[[], T], seconds: float = PATIENCE_SECONDS) -> T:
    """Repeat `action`, which must be safe to repeat, through an outage."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while True:
        try:
            return action()
        except Unreachable as error:
            if time.monotonic() + pause > deadline:
                raise
            if pause == 0.02:
                log.warning("%s Trying again.", error)
        time.sleep(pause)
        pause = min(2 * pause, 1.0)


class _Bell:
    def __init__(self) -> None:
        self.rung = threading.Event()

    def wait(self, seconds: float) -> None:
        self.rung.wait(seconds)
        self.rung.clear()

    def close(self) -> None:
        pass


class Sqlite(Database):
    """A throwaway database for one process, whose threads take turns on one connection."""

    def __init__(
        self, path: Path | None = None, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path or ":memory:")),
            isolation_level="AUTOCOMMIT",
            poolclass=sa.StaticPool,
            connect_args={"check_same_thread": False},
        )
        self._turn = threading.RLock()
        self._bell = _Bell()
        with self.connect() as db:
            driver: Any = db.connection.driver_connection
            driver.create_function("clock_timestamp", 0, lambda: f"{clock():%Y-%m-%d %H:%M:%S.%f}")
            for pragma in ("foreign_keys=ON", "synchronous=OFF", "journal_mode=MEMORY"):
                db.exec_driver_sql(f"PRAGMA {pragma}")
            metadata.create_all(db, checkfirst=False)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._turn, self.engine.connect() as db:
            yield db

    def listen(self) -> Listener:
        return self._bell

    def _begin(self, db: sa.Connection) -> None:
        db.exec_driver_sql("BEGIN")

    def _end(self, db: sa.Connection, statement: str, *, ring: bool) -> None:
        db.exec_driver_sql(statement)
        if ring:
            self._bell.rung.set()
