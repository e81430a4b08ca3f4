"""Postgres, with a deadline on every call and one kind of error for every outage."""

import select
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import psycopg2.errors
import sqlalchemy as sa

from orchestrator.store.db import pipelining, postgres_url, prepared
from orchestrator.store.db.connecting import Connector, NoPrimary, cause_of
from orchestrator.store.db.database import Database, DatabaseOutage, Listener, is_outage

CHANNEL = "orchestrator"
_SILENCE_SECONDS = 20.0
_TIMEOUTS = {
    "lock_timeout": "8s",
    # These free the locks of a frozen process, the leader's among them: between two statements, and
    # in the middle of an answer that it has stopped reading.
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "10s",
    # This one counts the sending of the answer too, so it is only a backstop. We hang up on a
    # statement that stays silent, and the next setting has Postgres notice that and stop it.
    "statement_timeout": "1h",
    "client_connection_check_interval": "2s",
}
# Compiling a statement over a large history takes longer than running it.
_NO_JIT = {"jit": "off"}


class Postgres(Database):
    """A pool of connections to a cluster's database."""

    # When any pool of this process last heard that the disk is full, by the monotonic clock.
    disk_full_at: ClassVar[float | None] = None

    def __init__(
        self,
        url: str,
        *,
        pool_size: int = 1,
        ping: bool = False,
        timeouts: bool = True,
        prepare: bool = False,
    ) -> None:
        """Set up the pool, which connects only when it is first used.

        `ping` tests a connection before each use, for callers that do not repeat a failed call.
        `prepare` has Postgres plan frequent statements once, for the path of an attempt.
        """
        self.url = postgres_url.parse(url)
        self._has_timeouts = timeouts
        connector = (
            self.connector(pipelining.PreparingConnection, prepared.SESSION)
            if prepare
            else self.connector(pipelining.Connection, {})
        )
        self.engine = sa.create_engine(
            "postgresql+psycopg2://",
            creator=connector.connect,
            isolation_level="AUTOCOMMIT",
            executemany_mode="values_plus_batch",
            executemany_batch_page_size=500,
            use_native_hstore=False,
            hide_parameters=True,
            pool_size=pool_size,
            max_overflow=0,
            pool_timeout=_SILENCE_SECONDS,
            pool_use_lifo=True,
            pool_reset_on_return=None,
            pool_pre_ping=ping,
        )
        pipelining.install(self.engine)

    def connector(self, kind: type[pipelining.Connection], settings: dict[str, str]) -> Connector:
        """What opens connections of this kind, with these settings beside the usual ones."""
        if self._has_timeouts:
            return Connector(self.url, kind, _NO_JIT | _TIMEOUTS | settings, _SILENCE_SECONDS)
        return Connector(self.url, kind, _NO_JIT | settings, None)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as db:
                yield db
        except sa.exc.SQLAlchemyError as error:
            if not is_outage(error):
                raise
            raise self._outage(getattr(error, "orig", error)) from None

    def _outage(self, error: BaseException) -> DatabaseOutage:
        if isinstance(error, psycopg2.errors.DiskFull):
            Postgres.disk_full_at = time.monotonic()
        has_answered = isinstance(error, NoPrimary) or getattr(error, "pgcode", None)
        return DatabaseOutage(
            f"Cannot reach Postgres at {self.url}: {cause_of(error)}.",
            type(error).__name__ if has_answered else "",
        )

    def listen(self) -> Listener:
        return _Notifications(self.engine)

    def _begin(self, db: sa.Connection) -> None:
        pipelining.begin(db)

    def _end(self, db: sa.Connection, statement: str, *, notify: bool) -> None:
        if statement == "ROLLBACK":
            pipelining.end(db)
        # After the commit: inside it, NOTIFY would stop commits from sharing a disk flush.
        pipelining.driver(db).run(db, f"{statement}; NOTIFY {CHANNEL}" if notify else statement)
        pipelining.end(db)


class _Notifications:
    """Listens for NOTIFY. It keeps a connection of its own, since a pool would replace that."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: Any = None

    def wait(self, seconds: float) -> None:
        try:
            if self._connection is None:
                self._open()
                return  # a notification may have come while nobody listened
            if not self._connection.notifies:
                select.select([self._connection], [], [], seconds)
            self._connection.poll()
            self._connection.notifies.clear()
        except (psycopg2.Error, sa.exc.SQLAlchemyError):
            self.close()
            time.sleep(seconds)

    def _open(self) -> None:
        pooled = self._engine.raw_connection()
        self._connection = pooled.driver_connection
        pooled.detach()
        self._pooled = pooled  # closes the connection when it is collected
        with self._connection.cursor() as cursor:
            cursor.execute(f"LISTEN {CHANNEL}")

    def close(self) -> None:
        if self._connection is not None:
            with suppress(psycopg2.Error):
                self._connection.close()
            self._connection = None
