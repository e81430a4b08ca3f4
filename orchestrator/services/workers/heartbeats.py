"""Signing workers on and off, and telling each what it should no longer run."""

from collections.abc import Sequence
from importlib.metadata import version

from orchestrator.config import settings
from orchestrator.core import limits
from orchestrator.core.errors import BadInput, Forbidden, TooLarge
from orchestrator.core.scheduling.worker_health import WorkerProblem
from orchestrator.core.states import Ending
from orchestrator.core.validation import check_name
from orchestrator.protocol.cluster.heartbeats import (
    AbandonClaims,
    AnnounceCapacity,
    Beat,
    BeatAnswer,
    Greet,
    Greeting,
    SignOff,
    WorkerIdentity,
)
from orchestrator.protocol.listeners import JOB_HOOKS
from orchestrator.protocol.notices import Outcome
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore, Sender
from orchestrator.store import events
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.runs import attempts

handlers = Handlers()


@handlers.of(Greet)
def greet(store: OpenStore, request: Greet) -> Greeting:
    _, token_id, team = store.sender
    public_url = settings.PUBLIC_URL.get() if settings.PUBLIC_URL.is_set() else None
    return Greeting(token_id or 0, team, version("orchestrator"), public_url)


@handlers.of(Beat)
def beat(store: OpenStore, request: Beat) -> BeatAnswer:
    db, worker, (worker_id, token_id, team) = store.db, request.worker, store.sender
    check(store.sender, request)
    should_drain = workers.beat(
        db,
        worker,
        request.status,
        request.number,
        request.problems,
        token_id=token_id,
        team=team,
        loads_previews=request.loads_previews,
    )
    claims = {key: is_wanted for key, (_, is_wanted) in attempts.held_by(db, worker_id).items()}
    job_claims = [job.claim for job in jobs.held_by(db, worker_id)]
    has_triggers, has_free_jobs = jobs.outlook(db, worker_id, worker.queues, team)
    return BeatAnswer(should_drain, claims, job_claims, has_triggers, has_free_jobs)


def check(sender: Sender, request: Beat) -> None:
    """Refuse a beat that must not be stored."""
    if request.worker.id != sender.worker_id:
        raise Forbidden("A worker can beat only for itself.")
    if not sender.is_local:
        _check_identity(request.worker)
        _check_size(request.worker, request.problems)


def _check_identity(worker: WorkerIdentity) -> None:
    """Refuse what the `worker` command would, since the coordinator computes with it."""
    shortest, longest = limits.LEASE_SECONDS
    if not (
        1 <= worker.slots <= limits.WORKER_SLOTS and shortest <= worker.lease_seconds <= longest
    ):
        raise BadInput(
            f"A worker has 1 to {limits.WORKER_SLOTS:,} slots, "
            f"and a lease of {shortest} to {longest} seconds."
        )
    check_name("worker name", worker.name)
    for queue in worker.queues:
        check_name("queue", queue)
    if len(JOB_HOOKS.intersection(worker.listener_hooks)) < len(worker.listener_hooks):
        raise BadInput("A worker names each of its listeners' hooks once, and no others.")


def _check_size(worker: WorkerIdentity, problems: Sequence[WorkerProblem]) -> None:
    """Refuse what would slow the coordinator, which reads every worker's row each second."""
    for what, size, most in (
        ("queues", len(worker.queues), limits.WORKER_QUEUES),
        ("problems", len(problems), limits.WORKER_PROBLEMS),
        (
            "characters in a cause",
            max((len(p.cause) for p in problems), default=0),
            limits.REASON_CHARS,
        ),
        (
            "characters in its host and version",
            len(worker.host + worker.version),
            limits.REASON_CHARS,
        ),
    ):
        if size > most:
            raise TooLarge(f"A worker has at most {most:,} {what}.")


@handlers.of(AnnounceCapacity, Commit.AND_NOTIFY)
def announce_capacity(store: OpenStore, request: AnnounceCapacity) -> None:
    events.add(store.db, events.Kind.CAPACITY)


@handlers.of(AbandonClaims, Commit.AND_NOTIFY)
def abandon_claims(store: OpenStore, request: AbandonClaims) -> None:
    db, worker_id = store.db, store.sender.worker_id
    for key, (claim, _) in attempts.held_by(db, worker_id).items():
        if key in request.claims:
            reason = f"worker lost: {claim.task.worker} could not report on it"
            attempts.end(db, claim, Outcome(Ending.FAILED, reason), died=True)
    for job in jobs.held_by(db, worker_id):
        if job.claim in request.claims:
            jobs.refuse(db, worker_id, job.hold)


@handlers.of(SignOff, Commit.AND_NOTIFY)
def sign_off(store: OpenStore, request: SignOff) -> None:
    workers.remove(store.db, store.sender.worker_id)
    events.add(store.db, events.Kind.CAPACITY)
