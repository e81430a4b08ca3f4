"""One trigger that a worker holds, from its claim until it has ended or is given back."""

import threading
import time
from collections.abc import Iterable
from enum import Enum, auto

from orchestrator.core import limits
from orchestrator.protocol.deferral import Fired, Firing, Resumption
from orchestrator.store.cluster import workers
from orchestrator.store.db.database import retry_on_outage
from orchestrator.store.runs import logs, triggers
from orchestrator.supervision.log_masking import Masker, is_in_json
from orchestrator.supervision.task_log import TaskLog
from workers.context import Site


class Why(Enum):
    """Why a trigger is stopped before it has fired."""

    UNWANTED = auto()  # its task was cleared, marked or cancelled
    TIMED_OUT = auto()
    MOVING = auto()  # another worker is to run it


class Watch:
    def __init__(self, site: Site, me: workers.Identity, trigger: triggers.Trigger) -> None:
        """Raises BadInput if the trigger was sealed with a key that this worker lacks."""
        self._site, self._me, self.trigger = site, me, trigger
        contents = trigger.open(site.cipher)
        self.deferral, self._secrets = contents.deferral, contents.secrets
        self._masker = Masker()
        self._masker.add(contents.secrets)
        self.log = TaskLog(self._masker)
        self.log.note(f"{me.name} runs the trigger")
        left = trigger.seconds_left
        self._deadline = None if left is None else time.monotonic() + left
        self.why: Why | None = None if trigger.wanted else Why.UNWANTED
        self.crashes_alone = 0
        self.over = threading.Event()

    def stop(self, why: Why) -> None:
        """From any thread. Its group sees to it."""
        self.why = self.why or why

    def check_deadline(self) -> None:
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self.stop(Why.TIMED_OUT)

    @property
    def grace(self) -> float:
        """How long it may take to stop."""
        kills = self.why is Why.UNWANTED
        return limits.TRIGGER_KILL_SECONDS if kills else limits.KILL_GRACE_SECONDS

    def pass_on(self, secrets: Iterable[str], fired: Fired) -> None:
        """Of those that its process has read, the resumed task must hide any in the event."""
        inside = (secret for secret in secrets if is_in_json(secret, fired.value))
        self._secrets = sorted({*self._secrets, *inside})

    def conclude(self, fired: Fired | None) -> None:
        """Its code no longer runs. Unless it has an ending, another worker may take it."""
        if self.why is Why.TIMED_OUT and not fired:
            fired = Fired(Firing.TIMEOUT, f"{self.deferral.name} did not fire in time.")
        elif fired and fired.kind is Firing.ERROR:
            fired = Fired(fired.kind, self._masker.hide(fired.value))
        if self.why is Why.UNWANTED:
            self.log.note("the trigger was stopped")
        self.log.close()
        try:
            retry_on_outage(lambda: self._store(fired))
        finally:
            self.over.set()

    def _store(self, fired: Fired | None) -> None:
        trigger, deferral = self.trigger, self.deferral
        with self._site.database.transaction(notify=fired is not None) as db:
            if not triggers.still_held(db, [trigger]):
                return
            logs.append(db, trigger.writer, self.log.unstored())
            if fired:
                resumption = Resumption(deferral.method, deferral.kwargs, fired)
                handover = triggers.Handover(resumption, self._secrets)
                triggers.finish(db, trigger, handover.seal(self._site.cipher))
            elif self.why is Why.UNWANTED:
                triggers.finish(db, trigger, None)
            else:
                triggers.give_back(db, self._me.id, [trigger.id])
