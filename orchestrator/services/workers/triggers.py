"""Handing out the triggers of deferred tasks, and resuming the tasks whose triggers have fired."""

import msgspec

from orchestrator.core.errors import BadInput
from orchestrator.protocol.cluster.triggers import (
    AbandonTriggers,
    AppendTriggerLogs,
    ClaimedTrigger,
    ClaimTriggers,
    FinishTrigger,
    GiveBackTrigger,
    ListTriggers,
    TriggerClaim,
)
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.runs import logs, triggers
from orchestrator.store.secrets.cipher import Cipher

handlers = Handlers()


@handlers.of(ClaimTriggers)
def claim_triggers(store: OpenStore, request: ClaimTriggers) -> list[ClaimedTrigger]:
    worker = request.worker
    claimed = triggers.claim(store.db, worker.id, worker.queues, request.claim, request.but_not_of)
    return [_decrypt(store.cipher, trigger) for trigger in claimed]


def _decrypt(cipher: Cipher, stored: triggers.StoredTrigger) -> ClaimedTrigger:
    claim = msgspec.convert(stored, TriggerClaim, from_attributes=True)
    try:
        return ClaimedTrigger(claim, stored.open(cipher))
    except BadInput as error:
        return ClaimedTrigger(claim, str(error))


@handlers.of(ListTriggers)
def list_triggers(store: OpenStore, request: ListTriggers) -> dict[int, bool]:
    return triggers.held_by(store.db, request.worker_id)


@handlers.of(AppendTriggerLogs, Commit.TOGETHER)
def append_trigger_logs(store: OpenStore, request: AppendTriggerLogs) -> None:
    held = triggers.still_held(store.db, (trigger for trigger, _ in request.logs))
    for trigger, chunks in request.logs:
        if trigger.id in held:
            logs.append(store.db, trigger.writer, chunks)


@handlers.of(FinishTrigger, Commit.AND_NOTIFY)
def finish_trigger(store: OpenStore, request: FinishTrigger) -> None:
    sealed = triggers.seal_handover(store.cipher, request.handover) if request.handover else None
    triggers.finish(store.db, request.trigger, sealed)


@handlers.of(GiveBackTrigger, Commit.TOGETHER)
def give_back_trigger(store: OpenStore, request: GiveBackTrigger) -> None:
    if held := triggers.still_held(store.db, [request.trigger]):
        triggers.give_back(store.db, request.worker_id, held)


@handlers.of(AbandonTriggers)
def abandon_triggers(store: OpenStore, request: AbandonTriggers) -> None:
    triggers.give_back(store.db, request.worker_id, request.ids)
