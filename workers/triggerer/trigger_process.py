"""Triggers that share a process, and the thread that supervises it.

If the process dies, its triggers go on in two groups, so that one which kills it ends up alone.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.core.errors import OrchestratorError, Unreachable
from orchestrator.protocol.deferral import Fired, Firing, TriggerOrders, TriggerStart
from orchestrator.protocol.jobs import RunTriggers
from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import AnyQuestion, TriggerNews
from orchestrator.store.runs import logs, triggers
from orchestrator.supervision.task_requests import Desk
from workers.context import Site
from workers.execution.active_attempts import Holding
from workers.execution.process_start import fall_ill, start_process
from workers.health import Unwell
from workers.lease import Lease
from workers.sandbox.supervisor import NeverStarted, supervise
from workers.triggerer.active_trigger import Watch, Why

log = logging.getLogger(__name__)

_MOST_CRASHES = 2
_IDLE_SECONDS = 30.0  # an empty process stays, for the next task that defers
_LOG_SECONDS = 2.0
_LAST_WORDS_BYTES = 8_192


class Group:
    def __init__(self, site: Site, lease: Lease, term: int, watches: Sequence[Watch]) -> None:
        self._site, self._lease, self._term = site, lease, term
        self._dag_version_id = watches[0].trigger.dag_version_id
        self._offering = threading.Lock()
        self.is_open = True
        self._offered = list(watches)
        self._running: dict[int, Watch] = {}
        self._stop_by: dict[int, float] = {}
        self._talkative: dict[int, Watch] = {}
        self._desk, self._process = Desk(site), Holding(None)
        self._last_words = b""
        self._needed_at = self._logged_at = time.monotonic()
        self._killed = self._unwell = False
        threading.Thread(target=self._serve, name="triggers", daemon=True).start()

    def offer(self, watch: Watch) -> bool:
        """False if its process has ended."""
        with self._offering:
            if self.is_open:
                self._offered.append(watch)
            return self.is_open

    def _serve(self) -> None:
        try:
            ending = self._supervise()
            with self._offering:
                self.is_open = False
            self._carry_on(ending)
        except Exception as error:
            unexpected = not isinstance(error, OrchestratorError)
            log.error("Running triggers failed: %s", error, exc_info=unexpected)
            with self._offering:
                self.is_open = False
            for watch in self._watches():  # the lane gives back what it finds forgotten
                watch.over.set()

    def _watches(self) -> list[Watch]:
        return [*self._running.values(), *self._offered]

    def _supervise(self) -> str:
        try:
            source, child = start_process(self._site, self._dag_version_id)
        except (OrchestratorError, OSError) as error:
            return self._not_started(error)
        self._process.attach(child)
        if self._lease.term() != self._term:
            self._process.kill()
        try:
            return supervise(self._site.sandbox, child, RunTriggers(source.root), self)
        except NeverStarted as error:
            return self._not_started(fall_ill(self._site, self._dag_version_id, error))

    def _not_started(self, error: Exception) -> str:
        self._unwell = isinstance(error, Unwell)
        return f"its process could not start: {error}"

    def _carry_on(self, ending: str) -> None:
        lapsed = self._lease.term() != self._term
        left = []
        for watch in self._watches():
            if lapsed or self._unwell or watch.why:
                watch.conclude(None)
            elif self._killed or len(self._watches()) > 1 or self._may_crash_again(watch, ending):
                left.append(watch)
        half = 0 if self._killed else len(left) // 2
        for part in filter(None, (left[:half], left[half:])):
            Group(self._site, self._lease, self._term, part)

    def _may_crash_again(self, watch: Watch, ending: str) -> bool:
        watch.crashes_alone += 1
        self._write(watch, self._last_words.decode(errors="replace"))
        watch.log.note(ending)
        if watch.crashes_alone >= _MOST_CRASHES:
            watch.conclude(Fired(Firing.ERROR, f"{watch.deferral.name} failed: {ending}."))
        return not watch.over.is_set()

    def _write(self, watch: Watch, text: str) -> None:
        watch.log.write(self._desk.masker.hide(text).encode())
        self._talkative[watch.trigger.id] = watch

    def _hear(self, news: TriggerNews) -> TriggerOrders:
        for key, text in news.output.items():
            if watch := self._running.get(key):
                self._write(watch, text)
        for key, fired in news.ended.items():
            if fired and fired.kind is Firing.ERROR:
                fired = Fired(fired.kind, self._desk.masker.hide(fired.value))
            elif fired:
                self._running[key].pass_on(self._desk.secrets, fired)
            self._running[key].conclude(fired)
            del self._running[key]
            self._stop_by.pop(key, None)
        return TriggerOrders(self._starts(), self._stops())

    def _starts(self) -> list[TriggerStart]:
        with self._offering:
            new, self._offered = self._offered, []
        self._running.update((watch.trigger.id, watch) for watch in new)
        self._talkative.update((watch.trigger.id, watch) for watch in new)
        return [
            TriggerStart(
                w.trigger.id, w.deferral, w.trigger.dag_id, w.trigger.run_id, w.trigger.task
            )
            for w in new
        ]

    def _stops(self) -> dict[int, bool]:
        self._note_stops()
        return {key: self._running[key].why is Why.UNWANTED for key in self._stop_by}

    def _note_stops(self) -> None:
        for key, watch in self._running.items():
            watch.check_deadline()
            if watch.why:
                self._stop_by.setdefault(key, time.monotonic() + watch.grace)

    def _store_logs(self) -> None:
        talkative = [watch for watch in self._talkative.values() if not watch.over.is_set()]
        with suppress(Unreachable):
            with self._site.database.transaction() as db:
                held = triggers.still_held(db, (watch.trigger for watch in talkative))
                for watch in (watch for watch in talkative if watch.trigger.id in held):
                    logs.append(db, watch.trigger.writer, watch.log.unstored())
            for watch in talkative:
                watch.log.mark_stored()
            self._talkative.clear()

    def _kill(self) -> None:
        self._killed = True
        self._process.kill()

    # What supervision calls

    def output(self, data: bytes) -> None:
        self._last_words = (self._last_words + data)[-_LAST_WORDS_BYTES:]

    def answer(self, question: AnyQuestion) -> object:
        if isinstance(question, TriggerNews):
            return self._hear(question)
        return self._desk.answer(question)

    def notice(self, notice: Notice) -> None:
        pass

    def tick(self) -> None:
        now = time.monotonic()
        self._note_stops()
        if any(now > moment for moment in self._stop_by.values()):
            self._kill()  # the only way to stop code that does not yield
        if self._talkative and now >= self._logged_at + _LOG_SECONDS:
            self._logged_at = now
            self._store_logs()
        with self._offering:
            if self._running or self._offered:
                self._needed_at = now
            elif now > self._needed_at + _IDLE_SECONDS:
                self.is_open = False
                self._kill()
