"""Storing an attempt's life as its worker tells it: the claim, the log and the outcome.

A write whose claim the worker does not hold changes nothing. It is no error, as it may be a repeat.
"""

from orchestrator.core import limits
from orchestrator.protocol.cluster.attempts import (
    AppendLog,
    Claim,
    ClaimAttempt,
    ClearXComs,
    GetRun,
    GiveBackClaim,
    Handover,
    ReadHandover,
    ReleaseClaim,
    ReportOutcome,
    RunRecord,
    SetRendered,
)
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.services.workers import authorization
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.services.workers.triggers import begin_wait
from orchestrator.store.cluster import receipts
from orchestrator.store.runs import attempts, logs, runs, triggers, xcoms

handlers = Handlers()


def _held(store: OpenStore, hold: AttemptHold) -> Claim | None:
    return attempts.held(store.db, hold, store.sender.worker_id)


@handlers.of(ClaimAttempt)
def claim_attempt(store: OpenStore, request: ClaimAttempt) -> Claim | None:
    return attempts.claim(
        store.db,
        request.instance_id,
        request.token,
        claim=request.claim,
        worker_id=store.sender.worker_id,
        worker=request.worker_name[: limits.ID_LENGTH],
        message_id=request.message_id,
    )


@handlers.of(GetRun)
def get_run(store: OpenStore, request: GetRun) -> RunRecord | None:
    authorization.require_run(store, request.pk)
    if (run := runs.lookup_pk(store.db, request.pk)) is None:
        return None
    return RunRecord(run.pk, run.revision, run.dag_version_id, run.info, run.secrets)


@handlers.of(ClearXComs, Commit.TOGETHER)
def clear_xcoms(store: OpenStore, request: ClearXComs) -> None:
    claim = _held(store, request.hold)
    if claim and receipts.issue(store.db, store.sender.worker_id, request.receipt):
        xcoms.clear(store.db, [claim.instance_id])


@handlers.of(ReadHandover, Commit.TOGETHER)
def read_handover(store: OpenStore, request: ReadHandover) -> Handover:
    if (claim := _held(store, request.hold)) is None:
        raise authorization.not_covered("that task")
    sealed = attempts.sealed_handover(store.db, claim)
    return triggers.open_handover(store.cipher, sealed) if sealed else Handover(None, [])


@handlers.of(AppendLog, Commit.TOGETHER)
def append_log(store: OpenStore, request: AppendLog) -> None:
    if claim := _held(store, request.hold):
        logs.append(store.db, attempts.log_writer(claim), request.chunks)


@handlers.of(SetRendered, Commit.TOGETHER)
def set_rendered(store: OpenStore, request: SetRendered) -> None:
    if claim := _held(store, request.hold):
        attempts.set_rendered(store.db, claim, request.rendered)


@handlers.of(ReportOutcome, Commit.AND_NOTIFY)
def report_outcome(store: OpenStore, request: ReportOutcome) -> bool:
    if claim := _held(store, request.hold):
        logs.append(store.db, attempts.log_writer(claim), request.log)
        if _store_outcome(store, claim, request):
            return True
        if request.release:
            attempts.release(store.db, claim, cut_short=request.cut_short, usage=request.usage)
    return attempts.has_reported(store.db, request.hold, request.outcome)


def _store_outcome(store: OpenStore, claim: Claim, request: ReportOutcome) -> bool:
    outcome = request.outcome
    is_stored = attempts.report(
        store.db,
        claim,
        outcome,
        died=request.died,
        release=request.release,
        rendered=request.rendered,
        handover=outcome.carry
        and triggers.seal_handover(store.cipher, Handover(None, request.secrets, outcome.carry)),
        masked=request.masked_xcoms,
        usage=request.usage,
    )
    if is_stored and outcome.deferral:
        begin_wait(store, claim.instance_id, outcome, request.secrets)
    return is_stored


@handlers.of(ReleaseClaim, Commit.AND_NOTIFY)
def release_claim(store: OpenStore, request: ReleaseClaim) -> None:
    if claim := _held(store, request.hold):
        attempts.release(store.db, claim, cut_short=request.cut_short, usage=request.usage)


@handlers.of(GiveBackClaim, Commit.AND_NOTIFY)
def give_back_claim(store: OpenStore, request: GiveBackClaim) -> None:
    if claim := _held(store, request.hold):
        attempts.give_back(store.db, claim)
