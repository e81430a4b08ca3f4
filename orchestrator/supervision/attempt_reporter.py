"""Telling the cluster what a claimed attempt does: its log, its rendered fields and its outcome."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, OrchestratorError
from orchestrator.core.states import Ending
from orchestrator.core.wording import shortened
from orchestrator.protocol.cluster.attempts import (
    AppendLog,
    Claim,
    ClearXComs,
    Handover,
    ReadHandover,
    ReleaseClaim,
    ReportOutcome,
    SetRendered,
)
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.jobs import Attempt, Source
from orchestrator.protocol.links import safe_links
from orchestrator.protocol.notices import Notice, Outcome, Rendered, Usage
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import TaskRequestHandler
from orchestrator.supervision.value_masking import masked_xcom, with_secrets

_PAUSE_AFTER_OUTAGE = 2.0


class AttemptReporter:
    """Collects what one attempt says, masks the secrets in it, and stores it under the claim."""

    def __init__(
        self, cluster: ClusterClient, claim: Claim, usage: Callable[[], Usage | None] = lambda: None
    ) -> None:
        """`usage` returns what the attempt's processes have used so far."""
        self._cluster, self.claim, self._usage = cluster, claim, usage
        self._stored_seconds = 0.0  # of CPU time
        if claim.starts_over:
            cluster.call(ClearXComs(claim.hold))
        self.run = cluster.run_of(claim)
        self.requests = TaskRequestHandler(cluster, claim.hold, self.run)
        self.log = TaskLog(self.requests.masker)
        self.outcome: Outcome | None = None
        # Known once the outcome is stored. False if the task was cleared, marked or given up.
        self.counts: bool | None = None
        self._rendered: Rendered | None = None
        self._quiet_until = 0.0

    def read_handover(self) -> Handover:
        """Fetch what its trigger, or its last poke, has left for it. Raises BadInput."""
        if not self.claim.has_handover:
            return Handover(None, [])
        handover = self._cluster.call(ReadHandover(self.claim.hold))
        self.requests.hide(handover.secrets)
        return handover

    def job(self, source: Source, handover: Handover) -> Attempt:
        """Describe the attempt for the code that is to run it."""
        claim, info = self.claim, self.run.info
        return Attempt(
            source=source,
            run=info,
            task=claim.task,
            now=claim.now,
            reschedules=claim.reschedules,
            carried=handover.carried or claim.carried,
            resumption=handover.resumption,
            log_url=self._cluster.log_url(info.dag_id, info.run_id, claim.task),
        )

    def take(self, notice: Notice) -> None:
        """Keep a notice for later. An outcome that callbacks follow is stored at once."""
        masker = self.requests.masker
        if isinstance(notice, Rendered):
            fields = {
                name: shortened(masker.hide(text), limits.RENDERED_FIELD_CHARS)
                for name, text in notice.fields.items()
            }
            links = safe_links({masker.hide(k): masker.hide(v) for k, v in notice.links.items()})
            label = notice.map_label and masker.hide(notice.map_label)
            self._rendered = Rendered(fields, label, links)
        elif isinstance(notice, Outcome) and self.outcome is None:
            assets = tuple(with_secrets(masker, each, self.run.secrets) for each in notice.assets)
            reason = notice.reason and masker.hide(notice.reason)
            self.outcome = replace(notice, reason=reason, assets=assets)
            if notice.callbacks_follow:
                self._report(self.outcome, died=False, release=False, cut_short=False)

    def store_progress(self) -> None:
        """Store the log so far, and the rendered fields. In an outage they wait in memory."""
        if time.monotonic() < self._quiet_until:
            return
        try:
            if writes := [*self._log_writes(self._cluster.call_once), *self._rendered_writes()]:
                self._cluster.call_once(writes[-1], preceded_by=writes[:-1])
                self._mark_stored()
        except OrchestratorError:
            self._quiet_until = time.monotonic() + _PAUSE_AFTER_OUTAGE

    def finish(self, fallback_reason: str, *, cut_short: bool = False) -> Outcome:
        """Store the rest and free the slot, now that nothing of the attempt runs any more.

        If it gave no outcome, it fails with `fallback_reason`.
        """
        outcome = self.outcome or Outcome(Ending.FAILED, fallback_reason)
        if self.outcome is None:
            self.log.note(fallback_reason)
        self.log.close()
        if self.counts is None:
            died = self.outcome is None or outcome.owes_callbacks
            self._report(outcome, died=died, release=True, cut_short=cut_short)
        else:
            if rest := self._usage():
                rest = replace(rest, cpu_seconds=max(0, rest.cpu_seconds - self._stored_seconds))
            release = ReleaseClaim(self.claim.hold, cut_short, rest)
            writes = [*self._log_writes(self._cluster.call), *self._rendered_writes()]
            self._cluster.call(release, preceded_by=writes)
        return self.outcome or outcome

    def _report(self, outcome: Outcome, *, died: bool, release: bool, cut_short: bool) -> None:
        masker, goes_on = self.requests.masker, outcome.carry or outcome.deferral
        report = ReportOutcome(
            hold=self.claim.hold,
            outcome=outcome,
            died=died,
            release=release,
            cut_short=cut_short,
            rendered=self._rendered,
            masked_xcoms={k: masked_xcom(masker, k, text) for k, text in outcome.xcoms.items()},
            secrets=sorted(self.requests.secrets) if goes_on else [],
            log={},
            usage=self._usage(),
        )
        try:
            self._store_surplus_log(self._cluster.call)
            self.counts = is_stored = self._cluster.call(replace(report, log=self.log.unstored()))
        except BadInput as refusal:  # such as by a proxy, for its size
            self.outcome = Outcome(Ending.FAILED, f"its outcome could not be stored: {refusal}")
            bare = replace(report, outcome=self.outcome, died=True, rendered=None, masked_xcoms={})
            is_stored = self._cluster.call(bare)
            self.counts = is_stored and release
        if is_stored and report.usage:
            self._stored_seconds = report.usage.cpu_seconds
        self._mark_stored()

    def _store_surplus_log(self, call: Callable[[Request[None]], None]) -> None:
        self.log.store_surplus(lambda chunks: call(AppendLog(self.claim.hold, chunks)))

    def _log_writes(self, call: Callable[[Request[None]], None]) -> list[Request[None]]:
        """Return the request, if any, that stores the log. What would not fit is sent first."""
        self._store_surplus_log(call)
        chunks = self.log.unstored()
        return [AppendLog(self.claim.hold, chunks)] if chunks else []

    def _rendered_writes(self) -> list[Request[None]]:
        return [SetRendered(self.claim.hold, self._rendered)] if self._rendered else []

    def _mark_stored(self) -> None:
        self.log.mark_stored()
        self._rendered = None
