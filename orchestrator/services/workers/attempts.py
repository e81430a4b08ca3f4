"""Storing an attempt's life as its worker tells it: the claim, the log and the outcome."""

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
from orchestrator.protocol.cluster.triggers import TriggerContents
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.runs import attempts, logs, runs, triggers, xcoms

handlers = Handlers()


@handlers.of(ClaimAttempt)
def claim_attempt(store: OpenStore, request: ClaimAttempt) -> Claim | None:
    return attempts.claim(
        store.db,
        request.instance_id,
        request.token,
        claim=request.claim,
        worker_id=request.worker.id,
        worker=request.worker.name,
        message_id=request.message_id,
    )


@handlers.of(GetRun)
def get_run(store: OpenStore, request: GetRun) -> RunRecord | None:
    if (run := runs.lookup_pk(store.db, request.pk)) is None:
        return None
    return RunRecord(run.pk, run.revision, run.dag_version_id, run.info, run.secrets)


@handlers.of(ClearXComs, Commit.TOGETHER)
def clear_xcoms(store: OpenStore, request: ClearXComs) -> None:
    if attempts.is_held(store.db, request.claim):
        xcoms.clear(store.db, [request.claim.instance_id])


@handlers.of(ReadHandover)
def read_handover(store: OpenStore, request: ReadHandover) -> Handover:
    sealed = request.claim.handover
    return triggers.open_handover(store.cipher, sealed) if sealed else Handover(None, [])


@handlers.of(AppendLog)
def append_log(store: OpenStore, request: AppendLog) -> None:
    logs.append(store.db, request.writer, request.chunks)


@handlers.of(SetRendered)
def set_rendered(store: OpenStore, request: SetRendered) -> None:
    attempts.set_rendered(store.db, request.claim, request.rendered)


@handlers.of(ReportOutcome, Commit.AND_NOTIFY)
def report_outcome(store: OpenStore, request: ReportOutcome) -> bool:
    db, claim, outcome = store.db, request.claim, request.outcome
    is_stored = attempts.report(
        db,
        claim,
        outcome,
        died=request.died,
        release=request.release,
        rendered=request.rendered,
        handover=outcome.carry
        and triggers.seal_handover(store.cipher, Handover(None, request.secrets, outcome.carry)),
        masked=request.masked_xcoms,
    )
    if not is_stored:
        if request.release:
            attempts.release(db, claim, cut_short=request.cut_short)
        return attempts.has_reported(db, claim, outcome)
    if outcome.deferral:
        contents = TriggerContents(outcome.deferral, request.secrets)
        triggers.add(db, store.cipher, claim.instance_id, contents)
    return True


@handlers.of(ReleaseClaim, Commit.AND_NOTIFY)
def release_claim(store: OpenStore, request: ReleaseClaim) -> None:
    attempts.release(store.db, request.claim, cut_short=request.cut_short)


@handlers.of(GiveBackClaim, Commit.AND_NOTIFY)
def give_back_claim(store: OpenStore, request: GiveBackClaim) -> None:
    attempts.give_back(store.db, request.claim)
