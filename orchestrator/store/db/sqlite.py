"""SQLite, as the throwaway database of a local run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from orchestrator.store.db.database import Database, Listener
from orchestrator.store.db.tables import metadata


class _LocalListener:
    """Stands in for LISTEN and NOTIFY, between the threads of one process."""

    def __init__(self) -> None:
        self.notified = threading.Event()

    def wait(self, seconds: float) -> None:
        self.notified.wait(seconds)
        self.notified.clear()

    def close(self) -> None:
        pass


class Sqlite(Database):
    """A throwaway database for one process, whose threads take turns on one connection."""

    def __init__(
        self, path: Path | None = None, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        # Not `sa.create_engine`, which a user's test may have patched around `dag.test()`.
        self.engine = sa.engine.create_engine(
            sa.URL.create("sqlite", database=str(path or ":memory:")),
            isolation_level="AUTOCOMMIT",
            poolclass=sa.StaticPool,
            connect_args={"check_same_thread": False},
        )
        self._lock = threading.RLock()
        self._listener = _LocalListener()
        with self.connect() as db:
            driver: Any = db.connection.driver_connection
            driver.create_function("clock_timestamp", 0, lambda: f"{clock():%Y-%m-%d %H:%M:%S.%f}")
            for pragma in ("foreign_keys=ON", "synchronous=OFF", "journal_mode=MEMORY"):
                db.exec_driver_sql(f"PRAGMA {pragma}")
            metadata.create_all(db, checkfirst=False)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._lock, self.engine.connect() as db:
            yield db

    def listen(self) -> Listener:
        return self._listener

    def _begin(self, db: sa.Connection) -> None:
        db.exec_driver_sql("BEGIN")

    def _end(self, db: sa.Connection, statement: str, *, notify: bool) -> None:
        db.exec_driver_sql(statement)
        if notify:
            self._listener.notified.set()
