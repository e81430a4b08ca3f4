"""The coordinator's loop: lead or stand by, step, send, and wait for the next event."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import sqlalchemy as sa

from orchestrator.coordinator import error_isolation
from orchestrator.coordinator.engine import HOUSEKEEPING_SECONDS, Engine
from orchestrator.core.errors import Unreachable
from orchestrator.core.scheduling.worker_health import Liveness
from orchestrator.protocol.transport import Transport
from orchestrator.store.cluster import coordinator_faults, leadership
from orchestrator.store.cluster.coordinator_faults import Fault
from orchestrator.store.db.database import Database, DatabaseOutage

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
# While workers have messages waiting, outcomes are gathered so that several share a step.
_LONGEST_GATHERING = 0.03
_HEAVY_SECONDS = 0.5
_FAILURES_BEFORE_UNWELL = 2


class _LeadershipLost(Exception):
    """Another coordinator has taken over."""


class Coordinator:
    """Competes for the leadership, and steps the engine while it leads."""

    def __init__(
        self,
        database: Database,
        transport: Transport,
        *,
        scheduling: bool = True,
        side: Database | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`side` is the same database, with the connections for the work on large runs."""
        self._database, self._transport, self._side = database, transport, side
        self._scheduling, self._clock = scheduling, clock
        self.name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._epoch: int | None = None
        self._liveness = Liveness()
        self._engine: Engine | None = None
        self._failure: error_isolation.IsolatedError | None = None
        self._last_logged = ""
        self._needs_time = False
        self._failures_in_a_row = 0
        self._step_seconds: float | None = None

    def take_step_seconds(self) -> float | None:
        """How long its latest step took, if it has made one since this was last called."""
        seconds, self._step_seconds = self._step_seconds, None
        return seconds

    def serve(self, stop: threading.Event, on_step: Callable[[], None] = lambda: None) -> None:
        """Run until `stop` is set, calling `on_step` each time round as a sign of life."""
        with closing(self._database.listen()) as listener:
            while not stop.is_set():
                idle_seconds = self.run_once()
                on_step()
                if self._engine is None:
                    stop.wait(idle_seconds)
                    continue
                gathering = min(self._engine.backlog_seconds(), _LONGEST_GATHERING)
                if 0 < gathering < idle_seconds:
                    time.sleep(gathering)
                listener.wait(idle_seconds)
        if self._engine:
            self._engine.close()
        if self._epoch is not None:
            with suppress(Unreachable), self._database.connect() as db:
                leadership.resign(db, self._epoch)

    def run_once(self) -> float:
        """Make one step, or try to become the leader. Return the seconds that the next can wait."""
        # Whatever goes wrong, memory may now differ from the database.
        engine, self._engine = self._engine, None
        working_since = time.thread_time()
        try:
            if self._epoch is None and not self._take_over():
                return _RETRY_SECONDS
            is_fresh = engine is None
            engine = engine or Engine(self._liveness, scheduling=self._scheduling, side=self._side)
            idle_seconds = self._step(engine, is_fresh=is_fresh)
        except error_isolation.IsolatedError as failure:
            self._failure = failure
            return 0
        except _LeadershipLost:
            log.warning("Another coordinator leads now. Standing by.")
            self._epoch = self._failure = None
        except Unreachable as error:
            self._liveness = Liveness()
            # Postgres may have taken a huge step on a busy machine for a frozen leader.
            self._needs_time |= time.thread_time() - working_since > _HEAVY_SECONDS
            self._log_once(str(error))
            if isinstance(error, DatabaseOutage) and error.condition:  # else nothing can be stored
                self._count_failure(error)
        except Exception as error:
            log.exception("A step failed. Starting again from what is stored.")
            self._count_failure(error)
        else:
            self._engine, self._last_logged, self._needs_time = engine, "", False
            self._failures_in_a_row = 0
            return idle_seconds
        finally:
            if engine and self._engine is None:
                engine.close()
        return _RETRY_SECONDS

    def _count_failure(self, error: Exception) -> None:
        """Once steps keep failing, say so where `/health` looks, if the database lets us."""
        if self._epoch is None:
            return
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_BEFORE_UNWELL:
            with suppress(Unreachable, sa.exc.SQLAlchemyError), self._database.connect() as db:
                coordinator_faults.record(db, Fault.FAILING, error_isolation.kind_of(error))

    def _take_over(self) -> bool:
        with self._database.transaction() as db:
            epoch = leadership.acquire(db, self.name)
        self._epoch, self._liveness = epoch, Liveness()
        if epoch is None:
            self._log_once("Another coordinator leads. Standing by.", logging.INFO)
        else:
            log.info("Leading, as %s.", self.name)
        return epoch is not None

    def _step(self, engine: Engine, *, is_fresh: bool) -> float:
        """Make one step in a transaction that checks our leadership, and send its messages."""
        assert self._epoch is not None
        if self._failure:
            with self._database.transaction() as db:
                if leadership.renew(db, self._epoch) is None:
                    raise _LeadershipLost
                error_isolation.quarantine(db, self._failure)
            self._failure = None
        with engine.transaction(self._database) as db:
            if (now := leadership.renew(db, self._epoch)) is None:
                raise _LeadershipLost
            began = self._clock()
            if self._needs_time:
                leadership.extend_timeouts(db)
            outbox = engine.step(db, now, began, self._transport.beats())
            if is_fresh:  # the first good step after a failure or a takeover
                coordinator_faults.clear(db, Fault.FAILING)
            if self._clock() - began > HOUSEKEEPING_SECONDS:
                leadership.renew(db, self._epoch)
        if outbox:
            self._transport.send(outbox)
        self._step_seconds = took = self._clock() - began
        return max(0, engine.idle_seconds(now, began) - took)

    def _log_once(self, text: str, level: int = logging.WARNING) -> None:
        if text != self._last_logged:
            log.log(level, "%s", text)
        self._last_logged = text
