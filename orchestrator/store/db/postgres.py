"""Postgres, with a deadline on every call and one kind of error for every outage."""

import select
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg2
import sqlalchemy as sa
from psycopg2 import extensions

from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.store.db import pipelining, prepared
from orchestrator.store.db.database import Database, Listener, is_outage

_CHANNEL = "orchestrator"
_CONNECT_SECONDS = 5.0
_SILENCE_SECONDS = 20.0
_SESSION = {"TimeZone": "UTC", "client_encoding": "UTF8"}
_TIMEOUTS = {
    "statement_timeout": "15s",
    "lock_timeout": "8s",
    # Frees the locks of a frozen process, the leader's among them.
    "idle_in_transaction_session_timeout": "5s",
}
_KEEPALIVE = {
    "connect_timeout": int(_CONNECT_SECONDS),
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def _wait_with_deadline(connection: Any) -> None:
    """Wait for the server's answer, and give up on one that stays silent.

    A frozen server still acknowledges packets, so no socket option notices it.
    """
    while (state := connection.poll()) != extensions.POLL_OK:
        connecting = connection.status not in (extensions.STATUS_READY, extensions.STATUS_BEGIN)
        seconds = _CONNECT_SECONDS if connecting else _SILENCE_SECONDS
        watch = select.poll()
        watch.register(connection, select.POLLIN | select.POLLOUT * (state != extensions.POLL_READ))
        if not watch.poll(seconds * 1000):
            raise psycopg2.OperationalError(f"no answer for {seconds:.0f} s")


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput("The database URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME.")
    if "@" in (parsed.host or ""):
        raise BadInput("The database URL has an @ in its password: write it as %40.")
    return parsed.set(drivername="postgresql+psycopg2")


class Postgres(Database):
    """A pool of connections to a cluster's database."""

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
        parsed = _parse(url)
        self.address = f"{parsed.host or 'localhost'}:{parsed.port or 5432}/{parsed.database or ''}"
        settings = _SESSION | _TIMEOUTS if timeouts else _SESSION
        settings = settings | prepared.SESSION if prepare else settings
        kind = pipelining.PreparingConnection if prepare else pipelining.Connection
        if timeouts:
            extensions.set_wait_callback(_wait_with_deadline)
        options = [*parsed.normalized_query.get("options", ())]
        options += (f"-c {name}={value}" for name, value in settings.items())
        self.engine = sa.create_engine(
            parsed,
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
            connect_args={
                **_KEEPALIVE,
                "connection_factory": kind,
                "options": " ".join(options),
            },
        )
        pipelining.install(self.engine)

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as db:
                yield db
        except sa.exc.SQLAlchemyError as error:
            if not is_outage(error):
                raise
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            cause = cause.rpartition("failed: ")[2].rstrip(".")
            raise Unreachable(f"Cannot reach Postgres at {self.address}: {cause}.") from None

    def listen(self) -> Listener:
        return _Notifications(self.engine)

    def _begin(self, db: sa.Connection) -> None:
        pipelining.begin(db)

    def _end(self, db: sa.Connection, statement: str, *, notify: bool) -> None:
        if statement == "ROLLBACK":
            pipelining.end(db)
        # After the commit: inside it, NOTIFY would stop commits from sharing a disk flush.
        pipelining.driver(db).run(db, f"{statement}; NOTIFY {_CHANNEL}" if notify else statement)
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
            cursor.execute(f"LISTEN {_CHANNEL}")

    def close(self) -> None:
        if self._connection is not None:
            with suppress(psycopg2.Error):
                self._connection.close()
            self._connection = None
