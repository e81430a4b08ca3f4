"""Work that is too long for a step: a thread begins its transaction, and a step completes it.

So the work is atomic however large it is, and the step's check of the leadership fences it.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Generic, NoReturn, TypeVar

import sqlalchemy as sa

from orchestrator.core.errors import Unreachable
from orchestrator.store.db.database import Database, is_outage

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1.0


class _Abandoned(Exception):
    """No step will complete this work."""


class Side:
    """What the thread has of the database. It must lock no row that a worker or a step writes."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.db: sa.Connection | None = None  # once its transaction has begun
        self.stack = ExitStack()
        self.is_abandoned = False

    def writing(self, parts: Iterable[T]) -> Iterator[tuple[sa.Connection, T]]:
        """Yield each part with the transaction to store it in, for as long as the work is wanted.

        Read and compute beforehand: Postgres ends a transaction that idles.
        """
        for part in parts:
            if self.is_abandoned:
                raise _Abandoned
            self.db = self.db or self.stack.enter_context(self.database.transaction())
            yield self.db, part


class SideWork(Generic[T]):
    """Calls `prepare` on a thread of its own, and keeps what it has written uncommitted."""

    def __init__(self, database: Database, prepare: Callable[[Side], T]) -> None:
        self._side, self._lock = Side(database), threading.Lock()
        self._outcome: Callable[[], T] | None = None
        threading.Thread(target=self._run, args=(prepare,), name="side", daemon=True).start()

    @property
    def is_prepared(self) -> bool:
        return self._outcome is not None

    def result(self) -> T:
        """Return what `prepare` did, or raise its error. Then nothing has been written."""
        assert self._outcome is not None
        return self._outcome()

    @contextmanager
    def transaction(self, otherwise: Database) -> Iterator[sa.Connection]:
        """Go on with its transaction and commit it, or with a new one if it wrote nothing."""
        with self._side.stack as stack:
            yield self._side.db or stack.enter_context(otherwise.transaction())

    def abandon(self) -> None:
        """Have it rolled back, unless it has been committed."""
        with self._lock:
            self._side.is_abandoned = True
            if self.is_prepared:
                self._roll_back()

    def _run(self, prepare: Callable[[Side], T]) -> None:
        outcome = None
        while outcome is None and not self._side.is_abandoned:
            outcome = self._try(prepare)
        with self._lock:
            if self._side.is_abandoned:
                self._roll_back()
            else:
                self._outcome = outcome

    def _try(self, prepare: Callable[[Side], T]) -> Callable[[], T] | None:
        try:
            result = prepare(self._side)
        except Exception as error:
            self._roll_back()
            if not is_outage(error):
                return partial(_raise, error)
            log.warning("Trying the work on a large run again: %s", getattr(error, "orig", error))
            time.sleep(_RETRY_SECONDS)
            return None
        return lambda: result

    def _roll_back(self) -> None:
        self._side.db = None
        with suppress(_Abandoned, Unreachable, sa.exc.SQLAlchemyError), self._side.stack:
            raise _Abandoned


def _raise(error: Exception) -> NoReturn:
    raise error
