"""Signing workers on and off, and telling each what it should no longer run."""

from orchestrator.core.states import Ending
from orchestrator.protocol.cluster.heartbeats import (
    AbandonClaims,
    AnnounceCapacity,
    Beat,
    BeatAnswer,
    SignOff,
)
from orchestrator.protocol.notices import Outcome
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store import events
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.runs import attempts

handlers = Handlers()


@handlers.of(Beat)
def beat(store: OpenStore, request: Beat) -> BeatAnswer:
    db, worker = store.db, request.worker
    should_drain = workers.beat(db, worker, request.status, request.number, request.problems)
    claims = {key: is_wanted for key, (_, is_wanted) in attempts.held_by(db, worker.id).items()}
    return BeatAnswer(should_drain, claims, jobs.any_free(db))


@handlers.of(AnnounceCapacity, Commit.AND_NOTIFY)
def announce_capacity(store: OpenStore, request: AnnounceCapacity) -> None:
    events.add(store.db, events.Kind.CAPACITY)


@handlers.of(AbandonClaims, Commit.AND_NOTIFY)
def abandon_claims(store: OpenStore, request: AbandonClaims) -> None:
    lost = Outcome(Ending.FAILED, f"worker lost: {request.worker.name} could not report on it")
    for key, (claim, _) in attempts.held_by(store.db, request.worker.id).items():
        if key in request.claims:
            attempts.end(store.db, claim, lost, died=True)


@handlers.of(SignOff, Commit.AND_NOTIFY)
def sign_off(store: OpenStore, request: SignOff) -> None:
    workers.remove(store.db, request.worker_id)
    events.add(store.db, events.Kind.CAPACITY)
