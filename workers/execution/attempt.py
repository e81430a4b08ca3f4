"""One message, from its claim to its recorded outcome."""

import time
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError, Unreachable
from orchestrator.core.states import Ending
from orchestrator.core.wording import shortened
from orchestrator.protocol.jobs import Attempt
from orchestrator.protocol.notices import Notice, Outcome, Rendered
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.store.cluster import workers
from orchestrator.store.db.database import OUTAGE_RETRY_SECONDS, retry_on_outage
from orchestrator.store.runs import attempts, logs, runs, triggers, xcoms
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import Desk
from orchestrator.supervision.value_masking import masked_xcom, with_secrets
from workers.context import Site
from workers.execution.active_attempts import Holding
from workers.execution.process_start import fall_ill, start_process
from workers.health import Unwell
from workers.lease import Lease
from workers.sandbox.supervisor import NeverStarted, supervise

_PAUSE_AFTER_OUTAGE = 2.0


class Result(NamedTuple):
    ending: Ending | None  # None if nothing ran, or what ran no longer counted
    reason: str | None = None
    unwell: bool = False  # it was given back, as this worker cannot start it


def run_attempt(
    site: Site,
    me: workers.Identity,
    lease: Lease,
    holding: Holding,
    instance_id: int,
    token: str,
    *,
    test_mode: bool = False,
) -> Result:
    def claim_it() -> attempts.Claim | None:
        with site.database.connect() as db:
            return attempts.claim(
                db,
                instance_id,
                token,
                claim=holding.claim,
                worker_id=me.id,
                worker=me.name,
                message_id=holding.message_id,
            )

    if (term := lease.term(wait=OUTAGE_RETRY_SECONDS)) is None:
        return Result(None, "the worker has no lease")
    if (claim := retry_on_outage(claim_it)) is None:
        return Result(None, "a duplicate or stale message")
    holding.claimed = True
    return _Claimed(site, lease, term, holding, claim).run(test_mode)


class _Claimed:
    def __init__(
        self, site: Site, lease: Lease, term: int, holding: Holding, claim: attempts.Claim
    ) -> None:
        self._site, self._lease, self._term = site, lease, term
        self._holding, self._claim = holding, claim
        self._run = retry_on_outage(self._begin)
        self._desk = Desk(site, self._run, claim)
        self._log = TaskLog(self._desk.masker)
        self._rendered: Rendered | None = None
        self._outcome: Outcome | None = None
        self._counted: bool | None = None  # known once the outcome is stored
        self._quiet_until = 0.0

    def _begin(self) -> runs.Run:
        claim = self._claim
        if claim.starts_over:
            with self._site.database.transaction() as db:
                if attempts.is_held(db, claim):
                    xcoms.clear(db, [claim.instance_id])
        return self._site.run(claim.run_pk, claim.run_revision)

    def run(self, test_mode: bool) -> Result:
        site, claim, run = self._site, self._claim, self._run
        try:
            handover = self._open_handover()
            pins = retry_on_outage(lambda: site.code.pins(run.dag_version_id))
            source, child = start_process(site, run.dag_version_id)
        except (OrchestratorError, OSError) as error:
            return self._not_started(error)
        self._holding.attach(child)
        if self._lease.term() != self._term or self._holding.stop_reason:
            child.close()
            return self._give_back()
        job = Attempt(
            source=source,
            run=run.info,
            task=claim.task,
            now=claim.now,
            reschedules=claim.reschedules,
            carried=handover.carried or claim.carried,
            resumption=handover.resumption,
            pinned=pins.get(claim.task.task_id),
            log_url=site.log_url(run.info, claim.task),
            test_mode=test_mode,
        )
        try:
            ending = supervise(site.sandbox, child, job, self)
        except NeverStarted as error:
            return self._not_started(fall_ill(site, run.dag_version_id, error))
        if self._lease.term() != self._term:
            ending = f"worker lost: {claim.task.worker} could not renew its lease, and killed it"
        return self._end(self._holding.stop_reason or ending)

    def _not_started(self, error: Exception) -> Result:
        if isinstance(error, Unwell) or self._lease.term() != self._term:
            return self._give_back()._replace(unwell=isinstance(error, Unwell))
        return self._end(f"{self._claim.task.worker} could not start it: {error}")

    def _open_handover(self) -> triggers.Handover:
        if self._claim.handover is None:
            return triggers.Handover(None, [])
        handover = triggers.Handover.open(self._site.cipher, self._claim.handover)
        self._desk.hide(handover.secrets)
        return handover

    def output(self, data: bytes) -> None:
        self._log.write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._desk.answer(question)

    def notice(self, notice: Notice) -> None:
        hide = self._desk.masker.hide
        if isinstance(notice, Rendered):
            fields = {
                k: shortened(hide(v), limits.RENDERED_FIELD_CHARS) for k, v in notice.fields.items()
            }
            self._rendered = Rendered(fields, notice.map_label and hide(notice.map_label))
        elif isinstance(notice, Outcome) and self._outcome is None:
            if self._holding.stop_reason and notice.ending is not Ending.SUCCESS:
                return  # it failed because we stopped it, and our reason is the better one
            assets = tuple(
                with_secrets(self._desk.masker, a, self._run.secrets) for a in notice.assets
            )
            self._outcome = replace(
                notice, reason=notice.reason and hide(notice.reason), assets=assets
            )
            if notice.callbacks_follow:
                self._store(self._outcome, died=False, release=False)
                if not self._counted:
                    self._holding.kill()

    def tick(self) -> None:
        """Show progress. During an outage it just waits in memory."""
        if time.monotonic() < self._quiet_until or not (self._log.unstored() or self._rendered):
            return
        with suppress(Unreachable), self._site.database.connect() as db:
            logs.append(db, self._claim.writer, self._log.unstored())
            self._log.mark_stored()
            if self._rendered:
                attempts.set_rendered(db, self._claim, self._rendered)
                self._rendered = None
            return
        self._quiet_until = time.monotonic() + _PAUSE_AFTER_OUTAGE

    def _end(self, last_words: str) -> Result:
        """`last_words` is the reason, should the process have given no outcome."""
        outcome = self._outcome or Outcome(Ending.FAILED, last_words)
        if self._outcome is None:
            self._log.note(last_words)
        self._log.close()
        self._store(outcome, died=self._outcome is None or outcome.owes_callbacks, release=True)
        return Result(outcome.ending if self._counted else None, outcome.reason)

    def _store(self, outcome: Outcome, *, died: bool, release: bool) -> None:
        claim, unsure = self._claim, False
        cut_short = bool(self._holding.stop_reason) or self._lease.term() != self._term
        handover = outcome.carry and triggers.Handover(
            None, sorted(self._desk.secrets), outcome.carry
        ).seal(self._site.cipher)
        masked = {
            key: masked_xcom(self._desk.masker, key, text) for key, text in outcome.xcoms.items()
        }

        def commit() -> bool:
            nonlocal unsure
            with self._site.database.transaction(notify=True) as db:
                logs.append(db, claim.writer, self._log.unstored())
                stored = self._counted is None and attempts.report(
                    db,
                    claim,
                    outcome,
                    died=died,
                    rendered=self._rendered,
                    release=release,
                    handover=handover,
                    masked=masked,
                )
                if stored and outcome.deferral:
                    contents = triggers.Contents(outcome.deferral, sorted(self._desk.secrets))
                    triggers.add(db, self._site.cipher, claim.instance_id, contents)
                if release and not stored:
                    attempts.release(db, claim, cut_short=cut_short)
                unsure |= stored  # should the commit's reply be lost, the repeat finds it stored
                return unsure or bool(self._counted)

        self._counted = retry_on_outage(commit)
        self._log.mark_stored()
        self._rendered = None

    def _give_back(self) -> Result:
        def commit() -> None:
            with self._site.database.transaction(notify=True) as db:
                attempts.give_back(db, self._claim)

        retry_on_outage(commit)
        return Result(None, "it was given back before it started")
