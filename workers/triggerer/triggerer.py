"""Taking up the triggers of deferred tasks, which need no slot."""

import logging
import secrets
import threading
import time
from collections.abc import Callable

from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.core.errors import BadInput, OrchestratorError
from orchestrator.core.scheduling.worker_health import BEATS_PER_LEASE
from orchestrator.protocol.deferral import Fired, Firing, Resumption
from orchestrator.store.cluster import workers
from orchestrator.store.db.database import retry_on_outage
from orchestrator.store.runs import triggers
from workers.context import Site
from workers.lease import Lease
from workers.triggerer.active_trigger import Watch, Why
from workers.triggerer.trigger_process import Group

log = logging.getLogger(__name__)

# Between reviews. Clearing, marking and cancelling ring the worker, but a bell may be lost.
_REVIEW_SECONDS = DEFAULT_LEASE_SECONDS / BEATS_PER_LEASE


class TriggerLane:
    def __init__(self, site: Site, me: Callable[[], workers.Identity], lease: Lease) -> None:
        self._site, self._me, self._lease = site, me, lease
        self._watches: dict[int, Watch] = {}
        self._groups: dict[object, Group] = {}  # those that take new triggers
        self._bell = threading.Event()
        self._in_doubt = False
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="triggers", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """There may be triggers that nobody holds."""
        self._bell.set()

    def review(self) -> None:
        """A task may have stopped waiting."""
        if self._watches:
            self._in_doubt = True
            self._bell.set()

    def close(self) -> None:
        """Hand all triggers over to other workers."""
        self._closed = True
        self._bell.set()

    def wait_until_empty(self, seconds: float) -> bool:
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        review_at = 0.0
        while not self._closed:
            self._bell.wait(_REVIEW_SECONDS if self._watches or self._in_doubt else None)
            self._bell.clear()
            self._guarded(self._take_all)
            if self._in_doubt or (self._watches and time.monotonic() >= review_at):
                self._in_doubt, review_at = False, time.monotonic() + _REVIEW_SECONDS
                self._guarded(self._review)
        if self._watches:
            self._guarded(self._review)
        for watch in self._watches.values():
            watch.stop(Why.MOVING)
        for watch in self._watches.values():
            watch.over.wait()

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._in_doubt = True
            unexpected = not isinstance(error, OrchestratorError)
            log.error("Looking after triggers failed: %s", error, exc_info=unexpected)

    def _take_all(self) -> None:
        while not self._closed and (term := self._lease.term()) is not None:
            batch = self._claim(secrets.token_hex(8))
            for trigger in batch:
                self._take(trigger, term)
            if len(batch) < triggers.BATCH:
                return

    def _claim(self, claim: str) -> list[triggers.Trigger]:
        ailments = self._site.ailments.report() if self._site.ailments else ()
        barred = [ailment.dag_version_id for ailment in ailments if ailment.dag_version_id]

        def attempt() -> list[triggers.Trigger]:
            with self._site.database.connect() as db:
                return triggers.claim(db, self._me().id, self._me().queues, claim, barred)

        return retry_on_outage(attempt)

    def _take(self, trigger: triggers.Trigger, term: int) -> None:
        try:
            watch = self._watches[trigger.id] = Watch(self._site, self._me(), trigger)
        except BadInput as error:
            failure = triggers.Handover(Resumption("", "", Fired(Firing.ERROR, str(error))), [])
            with self._site.database.transaction(notify=True) as db:
                triggers.finish(db, trigger, failure.seal(self._site.cipher))
            return
        key = (trigger.version_id, watch.deferral.dialect, term)
        if not (key in self._groups and self._groups[key].offer(watch)):
            self._groups[key] = Group(self._site, self._lease, term, [watch])

    def _review(self) -> None:
        self._watches = {key: w for key, w in self._watches.items() if not w.over.is_set()}
        self._groups = {key: group for key, group in self._groups.items() if group.is_open}
        with self._site.database.connect() as db:
            stored = triggers.held_by(db, self._me().id)
            if forgotten := stored.keys() - self._watches.keys():
                triggers.give_back(db, self._me().id, forgotten)
        for key, watch in self._watches.items():
            if not stored.get(key):
                watch.stop(Why.UNWANTED if key in stored else Why.MOVING)
