"""Postgres for a fixed set of threads, each of which keeps a connection to itself."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import sqlalchemy as sa

from orchestrator.store.db.database import is_outage
from orchestrator.store.db.postgres import Postgres


class _Kept(threading.local):
    db: sa.Connection | None = None
    outages = 0  # how many there had been when it was taken


class ThreadBoundPostgres(Postgres):
    """Spares each call the pool's lending and taking back, which cost more than a claim does.

    It connects at once, so that too few connections show at the start and not under load.
    """

    def __init__(self, url: str, connections: int) -> None:
        super().__init__(url, pool_size=connections, prepare=True)
        self._kept, self._outages = _Kept(), 0
        with ExitStack() as all_at_once:
            for _ in range(connections):
                all_at_once.enter_context(super().connect())

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        kept = self._kept
        try:
            # After an outage it is the pool that knows which connections are still good.
            if kept.db is not None and (kept.outages != self._outages or kept.db.invalidated):
                db, kept.db = kept.db, None
                db.close()
            if kept.db is None:
                kept.db, kept.outages = self.engine.connect(), self._outages
            yield kept.db
        except sa.exc.SQLAlchemyError as error:
            if not is_outage(error):
                raise
            self._outages += 1
            raise self._outage(getattr(error, "orig", error)) from None
