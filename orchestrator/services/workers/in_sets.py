"""The requests that every worker sends all the time, as entries of a statement for many.

Only the usual case is answered so. What the statement leaves alone, such as a stale claim or a
repeat, is for the request's handler, and each of these requests is safe to repeat.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from orchestrator.core import limits
from orchestrator.protocol.cluster.attempts import ClaimAttempt, ReportOutcome
from orchestrator.protocol.cluster.heartbeats import Beat, BeatAnswer
from orchestrator.services.workers import heartbeats
from orchestrator.services.workers.handlers import Sender
from orchestrator.store.cluster import beat_sets, workers
from orchestrator.store.db.loop_connection import LoopConnection, LoopConnector
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.db.sets import SetStatement
from orchestrator.store.runs import attempt_sets

log = logging.getLogger(__name__)

Key = int | str  # of the row that a request is about
Connection = LoopConnection
_Described = tuple[Key, Mapping[str, Any] | None]


class _Kind(NamedTuple):
    statement: SetStatement
    describe: Callable[[Sender, Any], _Described]
    read: Callable[[Any], object]
    # From one statement to the next. It is less than one task takes, so only a crowd ever waits.
    gathering_seconds: float = 0.003


def _claim(sender: Sender, request: ClaimAttempt) -> _Described:
    name = request.worker_name[: limits.ID_LENGTH]
    return request.instance_id, attempt_sets.claim_entry(request, sender.worker_id, name)


def _report(sender: Sender, request: ReportOutcome) -> _Described:
    return request.hold.instance_id, attempt_sets.report_entry(request, sender.worker_id)


def _beat(sender: Sender, request: Beat) -> _Described:
    heartbeats.check(sender, request)
    changes = workers.changes_of(request.worker, request.status, request.number, request.problems)
    return sender.worker_id, changes | {"team": sender.team}


def _beat_answer(row: Any) -> BeatAnswer:
    held = row.claims or {}, row.job_claims or []
    return BeatAnswer(row.drain_requested, *held, row.has_triggers, row.has_free_jobs)


_KINDS: dict[type, _Kind] = {
    ClaimAttempt: _Kind(attempt_sets.CLAIMS, _claim, attempt_sets.read_claim),
    ReportOutcome: _Kind(attempt_sets.REPORTS, _report, lambda _: True),
    Beat: _Kind(beat_sets.BEATS, _beat, _beat_answer, 0.025),
}
KINDS = tuple(_KINDS)


class SetService:
    """Answers many requests of one kind with one statement."""

    def __init__(self, database: Postgres, kind: type) -> None:
        statement, self._describe, self._read, self.gathering_seconds = _KINDS[kind]
        self.connect = LoopConnector(database, statement).connect

    def entry_of(self, sender: Sender, request: Any) -> tuple[Key, bytes] | None:
        """A request's key and entry, or None if it is not the usual case."""
        try:
            key, fields = self._describe(sender, request)
            entry = msgspec.json.encode({key: fields})[1:-1]
        except Exception:  # its handler meets the same, and refuses it
            return None
        has_nul = b"\\u0000" in entry  # which Postgres does not take
        return None if fields is None or has_nul else (key, entry)

    def commit(
        self,
        connection: Connection,
        entries: Mapping[Key, bytes],
        on_end: Callable[[dict[Key, Any]], None],
    ) -> None:
        """Commit entries together. `on_end` gets the answers of those that are known to be done."""
        text = (b"{%b}" % b",".join(entries.values())).decode()
        connection.run(list(entries), text, lambda rows: on_end(self._answers(rows)))

    def _answers(self, rows: Iterable[Any]) -> dict[Key, Any]:
        try:
            return {row[0]: self._read(row) for row in rows}
        except Exception:  # the handlers then answer, and only the one that meets it too refuses
            log.exception("Reading the rows of a set failed.")
            return {}
