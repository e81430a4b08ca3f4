"""Running one set statement again and again from an event loop, with no thread between.

Handing a call to a thread and back costs more than a claim's statement does.
"""

import asyncio
import logging
import os
import time
from collections import namedtuple
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from typing import Any

import psycopg2
from psycopg2 import errors, extensions

from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.store.db import pipelining
from orchestrator.store.db.connecting import Connector, cause_of
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.db.sets import SetStatement

log = logging.getLogger(__name__)

OnEnd = Callable[[Iterable[Any]], None]

_SETTINGS = {
    "lock_timeout": "50ms",  # as `locks.wait_only_briefly`
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
}
_SILENCE_SECONDS = 2.0
_PLAN_SECONDS = 10.0  # a plan that was made for small tables must not outlive them for long
_SENT_AT_ONCE = 1024  # any socket takes a call with so many characters without waiting
_HARMLESS = (errors.LockNotAvailable, psycopg2.DataError, psycopg2.IntegrityError)


class _WaitingCursor(extensions.cursor):
    """Blocks as an ordinary cursor does, for setting the session up."""

    def execute(self, query: Any, vars: Any = None) -> None:
        super().execute(query, vars)
        pipelining.wait_with_deadline(self.connection)


class _Driver(pipelining.Connection):
    autocommit = True  # as any asynchronous connection is, though it refuses to be told

    def __init__(self, dsn: str, silence_seconds: float | None) -> None:
        self.silence_seconds = silence_seconds
        extensions.connection.__init__(self, dsn, async_=True)
        self.cursor_factory = _WaitingCursor
        pipelining.wait_with_deadline(self)


class LoopConnector:
    """Opens connections for one statement."""

    def __init__(self, database: Postgres, statement: SetStatement) -> None:
        self._connector: Connector = database.connector(_Driver, _SETTINGS)
        self._statement = statement
        self._row: Any = namedtuple("Row", statement.columns, rename=True)  # type: ignore[misc]

    def connect(self) -> "LoopConnection":
        """It blocks, so it is for a thread. Raises Unreachable."""
        try:
            with ExitStack() as on_failure:
                driver = on_failure.enter_context(closing(self._connector.connect()))
                text, constants, _ = self._statement
                driver.cursor().execute(f"PREPARE for_a_set {text}", constants)
                on_failure.pop_all()
        except (psycopg2.OperationalError, psycopg2.InterfaceError, BadInput) as error:
            raise Unreachable(cause_of(error)) from None
        return LoopConnection(driver, self._row)


class LoopConnection:
    """A connection on which each call is one round trip, and one commit."""

    def __init__(self, driver: Any, row: Any) -> None:
        self._driver, self._row = driver, row
        self._cursor = driver.cursor(cursor_factory=extensions.cursor)
        self._socket: int | None = None
        self._on_end: OnEnd | None = None
        self._began_at = self._planned_at = 0.0
        self._is_timed = False
        self.is_open = True

    def run(self, keys: list[Any], entries: str, on_end: OnEnd) -> None:
        """Have `on_end` called with the statement's rows, or with none if it fails.

        So no rows does not mean "not written": it may be only the reply that was lost.
        """
        loop, call = asyncio.get_running_loop(), "EXECUTE for_a_set(%s, %s)"
        self._on_end, self._began_at = on_end, time.monotonic()
        if self._began_at - self._planned_at > _PLAN_SECONDS:
            self._planned_at, call = self._began_at, f"DISCARD PLANS; {call}"
        if not self._is_timed:
            self._check_time()
        try:
            if self._socket is None:
                # Our own copy, since the driver closes its own on an error, unknown to the loop.
                self._socket = os.dup(self._driver.fileno())
                loop.add_reader(self._socket, self._poll)
            self._cursor.execute(call, (keys, entries))
        except Exception as error:
            loop.call_soon(self._fail, error)
        else:
            if len(entries) > _SENT_AT_ONCE:
                loop.add_writer(self._socket, self._write_on)

    def _check_time(self) -> None:
        """One timer serves many calls."""
        left = self._began_at + _SILENCE_SECONDS - time.monotonic()
        self._is_timed = self._on_end is not None and left > 0
        if self._is_timed:
            asyncio.get_running_loop().call_later(left, self._check_time)
        elif self._on_end:
            self._fail(pipelining.NoAnswer("no answer in time"))

    def _write_on(self) -> None:
        assert self._socket is not None
        asyncio.get_running_loop().remove_writer(self._socket)
        self._poll()

    def _poll(self) -> None:
        try:
            state = self._driver.poll()
            rows = self._cursor.fetchall() if self._on_end and state == extensions.POLL_OK else None
        except Exception as error:  # also of a value that Python has no form for
            return self._fail(error)
        if state == extensions.POLL_WRITE:
            assert self._socket is not None
            asyncio.get_running_loop().add_writer(self._socket, self._write_on)
        elif rows is not None:
            self._end(map(self._row._make, rows))
        return None

    def _fail(self, error: Exception) -> None:
        if isinstance(error, psycopg2.Error | OSError):
            log.debug("A statement for a set failed: %s.", cause_of(error))
        else:
            log.error("A statement for a set failed.", exc_info=error)
        if self._driver.closed or not isinstance(error, _HARMLESS):
            self.close()
        self._end(())

    def _end(self, rows: Iterable[Any]) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end:
            on_end(rows)

    def close(self) -> None:
        self.is_open = False
        if (socket := self._socket) is not None:
            self._socket, loop = None, asyncio.get_running_loop()
            loop.remove_reader(socket)
            loop.remove_writer(socket)
            os.close(socket)
        self._driver.close()
