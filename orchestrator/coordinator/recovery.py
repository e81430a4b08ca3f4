"""Recovers from workers and messages that were lost."""

import logging

import sqlalchemy as sa

from orchestrator.coordinator.unclaimed_messages import UnclaimedMessages
from orchestrator.core.scheduling.worker_health import BrokerHeartbeats, Liveness, StoredHeartbeat
from orchestrator.core.states import Ending, TaskState
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.transport import JOBS, Outbox, dismissal_of
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.runs import attempts, instances, logs

log = logging.getLogger(__name__)

WORKER_LOST = "worker lost:"  # how the reason of such an attempt begins


def remove_lost_workers(
    db: sa.Connection,
    liveness: Liveness,
    known_workers: list[workers.Worker],
    beats: BrokerHeartbeats | None,
    now: float,
    outbox: Outbox,
) -> None:
    """Remove the workers that have been silent for a whole lease.

    One whose token is no longer valid is told so, since it may be hearing from nobody else.
    """
    outbox.wakeups.update(dismissal_of(each.id) for each in known_workers if each.is_dismissed)
    heartbeats = [
        StoredHeartbeat(worker.id, worker.beats, worker.lease_seconds) for worker in known_workers
    ]
    for heartbeat in liveness.lost(now, heartbeats, beats):
        log.warning("Worker %s was silent for %g s.", heartbeat.worker_id, heartbeat.lease_seconds)
        workers.remove(db, heartbeat.worker_id, unless_beyond=heartbeat.beats)
        outbox.gone_workers.append(heartbeat.worker_id)


def fail_orphaned_attempts(
    db: sa.Connection, known_workers: list[workers.Worker], outbox: Outbox
) -> bool:
    """Fail the attempts, and free the jobs, of workers that are gone.

    Their guards have killed the processes by now. Returns whether there were any attempts.
    """
    orphans = attempts.orphans(db)
    dismissed = {w.name for w in known_workers if w.is_dismissed and w.id in outbox.gone_workers}
    for claim in orphans:
        reason = f"{WORKER_LOST} {claim.task.worker} stopped answering"
        if claim.task.worker in dismissed:
            reason = f"{WORKER_LOST} the token of {claim.task.worker} was revoked or has expired"
        if attempts.end(db, claim, Outcome(Ending.FAILED, reason), died=True):
            note = {logs.LAST_POSITION: f"\n--- {reason} ---\n".encode()}
            logs.append(db, attempts.log_writer(claim), note)
            if claim.message_id:
                outbox.lost[claim.message_id] = reason
    if jobs.free_orphans(db):
        outbox.wakeups.add(JOBS)
    return bool(orphans)


def republish(
    db: sa.Connection,
    unclaimed: UnclaimedMessages,
    known_workers: list[workers.Worker],
    now: float,
    outbox: Outbox,
) -> None:
    """Publish the messages again that should have been claimed by now."""
    overdue = unclaimed.overdue(now)
    queued = {row.id for row in instances.read(db, overdue) if row.state is TaskState.QUEUED}
    for instance_id in set(overdue) - queued:
        unclaimed.claimed(instance_id)
    idle = {q for each in known_workers if each.busy < each.capacity.slots for q in each.served}
    if again := unclaimed.resend((key for key in overdue if key in queued), idle, now):
        log.info("Publishing %d unclaimed messages again.", len(again))
        outbox.messages += again
