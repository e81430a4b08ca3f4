"""Supervising a process that runs many triggers.

If it dies, its triggers go on in two processes, so that one which kills it ends up alone.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import OrchestratorError, Unreachable
from orchestrator.protocol.cluster.holds import TriggersHold
from orchestrator.protocol.deferral import Fired, Firing, TriggerOrders, TriggerStart, WatcherStart
from orchestrator.protocol.jobs import RunTriggers
from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import AnyQuestion, TriggerNews, WatchedAssets, WatcherEvent
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.context import WorkerContext
from workers.execution.active_attempts import ActiveAttempt
from workers.execution.process_start import note_start_failure, start_process
from workers.health import CannotStart
from workers.lease import Lease
from workers.sandbox.supervisor import NeverStarted, supervise
from workers.triggerer.active_trigger import HeldTrigger, StopReason
from workers.triggerer.active_watcher import ActiveWatcher

log = logging.getLogger(__name__)

_MOST_CRASHES = 2
_IDLE_SECONDS = 30.0  # an empty process stays, for the next task that defers
_LOG_SECONDS = 2.0
_LAST_OUTPUT_BYTES = 8_192


class TriggerProcess:
    """Starts one process for triggers, and is its `ProcessHandler` on a thread of its own."""

    def __init__(
        self, context: WorkerContext, lease: Lease, term: int, triggers: Sequence[HeldTrigger]
    ) -> None:
        self._context, self._lease, self._term = context, lease, term
        self._dag_version_id, hold = triggers[0].dag_version_id, TriggersHold(triggers[0].team)
        self._offering = threading.Lock()
        self.is_open = True
        self._root: Path | None = None
        self._offered = list(triggers)
        self._running: dict[int, HeldTrigger] = {}
        self._stop_by: dict[int, float] = {}
        self._with_new_output: dict[int, HeldTrigger] = {}
        self._requests, self._process = (
            TaskRequestHandler(context.cluster, hold),
            ActiveAttempt(None),
        )
        self._last_output = b""
        self._needed_at = self._logged_at = time.monotonic()
        self._killed = self._cannot_start = False
        threading.Thread(target=self._serve, name="triggers", daemon=True).start()

    def offer(self, trigger: HeldTrigger) -> bool:
        """Add a trigger. Return False if the process has ended, or its bundle was freed."""
        with self._offering:
            if is_fit := self.is_open and (self._root is None or self._root.exists()):
                self._offered.append(trigger)
            return is_fit

    def _serve(self) -> None:
        try:
            ending = self._supervise()
            with self._offering:
                self.is_open = False
            self._hand_on(ending)
        except Exception as error:
            unexpected = not isinstance(error, OrchestratorError)
            log.error("Running triggers failed: %s", error, exc_info=unexpected)
            with self._offering:
                self.is_open = False
            for trigger in self._triggers():  # the triggerer gives back what it finds forgotten
                trigger.ended.set()

    def _triggers(self) -> list[HeldTrigger]:
        return [*self._running.values(), *self._offered]

    def _supervise(self) -> str:
        try:
            source, process = start_process(self._context, self._dag_version_id)
        except (OrchestratorError, OSError) as error:
            return self._not_started(error)
        self._root = Path(source.root)
        self._process.attach(process)
        if self._lease.term() != self._term:
            self._process.kill()
        try:
            return supervise(self._context.sandbox, process, RunTriggers(source.root), self)
        except NeverStarted as error:
            return self._not_started(note_start_failure(self._context, self._dag_version_id, error))

    def _not_started(self, error: Exception) -> str:
        self._cannot_start = isinstance(error, CannotStart)
        return f"its process could not start: {error}"

    def _hand_on(self, ending: str) -> None:
        """Give back, fail or restart each trigger that was left when the process ended."""
        lapsed = self._lease.term() != self._term
        left = []
        for trigger in self._triggers():
            if lapsed or self._cannot_start or trigger.stop_reason:
                trigger.finish(None)
            elif (
                self._killed or len(self._triggers()) > 1 or self._may_crash_again(trigger, ending)
            ):
                left.append(trigger)
        half = 0 if self._killed else len(left) // 2
        for part in filter(None, (left[:half], left[half:])):
            TriggerProcess(self._context, self._lease, self._term, part)

    def _may_crash_again(self, trigger: HeldTrigger, ending: str) -> bool:
        trigger.crashes_alone += 1
        self._write(trigger, self._last_output.decode(errors="replace"))
        trigger.write(f"--- {ending} ---\n")
        if trigger.crashes_alone >= _MOST_CRASHES:
            trigger.finish(Fired(Firing.ERROR, f"{trigger.name} failed: {ending}."))
        return not trigger.ended.is_set()

    def _write(self, trigger: HeldTrigger, text: str) -> None:
        trigger.write(self._requests.masker.hide(text))
        self._with_new_output[trigger.key.id] = trigger

    def _exchange(self, news: TriggerNews) -> TriggerOrders:
        """Take in what the triggers have done, and say which to start and stop."""
        for key, text in news.output.items():
            if trigger := self._running.get(key):
                self._write(trigger, text)
        for key, fired in news.ended.items():
            if fired and fired.kind is Firing.ERROR:
                fired = Fired(fired.kind, self._requests.masker.hide(fired.value))
            self._running[key].finish(fired, self._requests.secrets)
            del self._running[key]
            self._stop_by.pop(key, None)
        return TriggerOrders(self._starts(), self._stops())

    def _starts(self) -> list[TriggerStart | WatcherStart]:
        with self._offering:
            new, self._offered = self._offered, []
        self._running.update((trigger.key.id, trigger) for trigger in new)
        self._with_new_output.update((trigger.key.id, trigger) for trigger in new)
        return [trigger.order() for trigger in new]

    def _stops(self) -> dict[int, bool]:
        self._note_stops()
        return {key: self._running[key].stop_reason is StopReason.UNWANTED for key in self._stop_by}

    def _note_stops(self) -> None:
        for key, trigger in self._running.items():
            trigger.check_deadline()
            if trigger.stop_reason:
                self._stop_by.setdefault(key, time.monotonic() + trigger.grace_seconds)

    def _store_logs(self) -> None:
        running = [each for each in self._with_new_output.values() if not each.ended.is_set()]
        with suppress(Unreachable):
            if running:
                running[0].store_logs(self._context.cluster, running)
            self._with_new_output.clear()

    def _kill(self) -> None:
        self._killed = True
        self._process.kill()

    def on_output(self, data: bytes) -> None:
        self._last_output = (self._last_output + data)[-_LAST_OUTPUT_BYTES:]

    def answer(self, question: AnyQuestion) -> object:
        if isinstance(question, TriggerNews):
            return self._exchange(question)
        if isinstance(question, WatchedAssets | WatcherEvent):
            watcher = self._running.get(question.id)
            if isinstance(watcher, ActiveWatcher):
                return watcher.answer(question, self._requests.masker)
        return self._requests.answer(question)

    def on_notice(self, notice: Notice) -> None:
        pass

    def on_tick(self) -> None:
        now = time.monotonic()
        self._note_stops()
        if any(now > moment for moment in self._stop_by.values()):
            self._kill()  # the only way to stop code that does not yield
        if self._with_new_output and now >= self._logged_at + _LOG_SECONDS:
            self._logged_at = now
            self._store_logs()
        with self._offering:
            if self._running or self._offered:
                self._needed_at = now
            elif now > self._needed_at + _IDLE_SECONDS:
                self.is_open = False
                self._kill()
