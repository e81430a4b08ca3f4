"""Tracking the work that this worker cannot start just now, such as with a full disk."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from orchestrator.core import limits
from orchestrator.core.errors import Forbidden, OrchestratorError
from orchestrator.core.scheduling.worker_health import WorkerProblem

log = logging.getLogger(__name__)

_FIRST_WAIT = 1.0
_LONGEST_WAIT = 15.0
# Nobody may want that code any more. If somebody does, the next task finds the problem again.
_FORGET_SECONDS = 600.0


class CodeVersion(NamedTuple):
    """The code that a problem concerns."""

    kind: Literal["dag version", "bundle version"]
    id: int


class CannotStart(OrchestratorError):
    """The fault is this machine's, and no user code has run: give the work back."""

    def __init__(self, code: CodeVersion, cause: str) -> None:
        super().__init__(cause)
        self.code = code


@dataclass
class _Problem:
    cause: str
    probe: Callable[[], object] | None
    since: float = field(default_factory=time.monotonic)


class ProblemTracker:
    """Remembers which code could not be started, and probes on a thread until it can."""

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._problems: dict[CodeVersion, _Problem] = {}
        self._is_probing = False

    def __contains__(self, code: CodeVersion) -> bool:
        return code in self._problems

    def require_none(self, code: CodeVersion) -> None:
        if problem := self._problems.get(code):
            raise CannotStart(code, problem.cause)

    def add(
        self, code: CodeVersion, error: Exception, probe: Callable[[], object] | None
    ) -> CannotStart:
        """Note a problem, and return the error to raise.

        It lasts until `probe` no longer raises; with no probe, long enough for others to step in.
        """
        cause = " ".join(str(error).split())[: limits.REASON_CHARS]
        log.warning("This worker is unwell, and gives such work back: %s", cause)
        with self._lock:
            self._problems[code] = _Problem(cause, probe)
            was_probing, self._is_probing = self._is_probing, True
        if not was_probing:
            threading.Thread(target=self._probe_until_well, name="health", daemon=True).start()
        self.on_change()
        return CannotStart(code, cause)

    def current(self) -> tuple[WorkerProblem, ...]:
        with self._lock:
            return tuple(
                WorkerProblem(problem.cause, code.id if code.kind == "dag version" else None)
                for code, problem in islice(self._problems.items(), limits.WORKER_PROBLEMS)
            )

    def _probe_until_well(self) -> None:
        wait = _FIRST_WAIT
        while True:
            with self._lock:
                problems = dict(self._problems)
                self._is_probing = bool(problems)
            if not problems:
                log.info("This worker is well again.")
                return
            time.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT)
            self._drop_solved(problems)

    def _drop_solved(self, problems: dict[CodeVersion, _Problem]) -> None:
        lasting: set[str] = set()  # one failed install answers for all the DAGs of its bundle
        for code, problem in problems.items():
            probe = problem.probe
            is_old = time.monotonic() - problem.since > (
                _FORGET_SECONDS if probe else _LONGEST_WAIT
            )
            if is_old or (probe and problem.cause not in lasting and _passes(probe)):
                with self._lock:
                    del self._problems[code]
                self.on_change()
            else:
                lasting.add(problem.cause)


def _passes(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except Forbidden:  # code is handed out only with a claim, so the next task has to show
        return True
    except (OrchestratorError, OSError):
        return False
    except Exception:
        log.exception("Checking whether this worker is well again failed.")
        return False
    return True
