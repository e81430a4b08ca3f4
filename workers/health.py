"""What this worker cannot start just now, such as with a full disk, and its way back to health."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.scheduling.worker_health import WorkerProblem

log = logging.getLogger(__name__)

_FIRST_WAIT = 1.0
_LONGEST_WAIT = 15.0
# Nobody may want that code any more. If somebody does, the next task finds the ailment again.
_FORGET_SECONDS = 600.0


class Subject(NamedTuple):
    kind: Literal["dag version", "bundle version"]
    id: int


class Unwell(OrchestratorError):
    """The fault is this machine's, and no user code has run: give the work back."""

    def __init__(self, subject: Subject, cause: str) -> None:
        super().__init__(cause)
        self.subject = subject


@dataclass
class _Case:
    cause: str
    probe: Callable[[], object] | None
    since: float = field(default_factory=time.monotonic)


class Ailments:
    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._cases: dict[Subject, _Case] = {}
        self._is_probing = False

    def __contains__(self, subject: Subject) -> bool:
        return subject in self._cases

    def check(self, subject: Subject) -> None:
        if case := self._cases.get(subject):
            raise Unwell(subject, case.cause)

    def note(
        self, subject: Subject, error: Exception, probe: Callable[[], object] | None
    ) -> Unwell:
        """It lasts until `probe` no longer raises; with none, long enough for others to step in."""
        cause = " ".join(str(error).split())[: limits.REASON_CHARS]
        log.warning("This worker is unwell, and gives such work back: %s", cause)
        with self._lock:
            self._cases[subject] = _Case(cause, probe)
            was_probing, self._is_probing = self._is_probing, True
        if not was_probing:
            threading.Thread(target=self._probe_until_well, name="ailments", daemon=True).start()
        self.on_change()
        return Unwell(subject, cause)

    def report(self) -> tuple[WorkerProblem, ...]:
        with self._lock:
            return tuple(
                WorkerProblem(case.cause, subject.id if subject.kind == "dag version" else None)
                for subject, case in self._cases.items()
            )

    def _probe_until_well(self) -> None:
        wait = _FIRST_WAIT
        while True:
            with self._lock:
                cases = dict(self._cases)
                self._is_probing = bool(cases)
            if not cases:
                log.info("This worker is well again.")
                return
            time.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT)
            self._probe(cases)

    def _probe(self, cases: dict[Subject, _Case]) -> None:
        lasting: set[str] = set()  # one failed install answers for all the DAGs of its bundle
        for subject, case in cases.items():
            lifetime = _FORGET_SECONDS if case.probe else _LONGEST_WAIT
            is_stale = time.monotonic() - case.since > lifetime
            if is_stale or (case.probe and case.cause not in lasting and _passes(case.probe)):
                with self._lock:
                    del self._cases[subject]
                self.on_change()
            else:
                lasting.add(case.cause)


def _passes(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except (OrchestratorError, OSError):
        return False
    except Exception:
        log.exception("Checking whether this worker is well again failed.")
        return False
    return True
