"""Handing out the triggers of deferred tasks, and resuming the tasks whose triggers have fired."""

import msgspec

from orchestrator.core.errors import BadInput
from orchestrator.protocol.cluster.triggers import (
    AppendTriggerLogs,
    ClaimedTrigger,
    ClaimTriggers,
    FinishTrigger,
    GiveBackTriggers,
    ListTriggers,
    TriggerClaim,
    TriggerKey,
)
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.runs import logs, triggers
from orchestrator.store.secrets.cipher import Cipher

handlers = Handlers()


@handlers.of(ClaimTriggers)
def claim_triggers(store: OpenStore, request: ClaimTriggers) -> list[ClaimedTrigger]:
    worker_id, _, team = store.sender
    claimed = triggers.claim(
        store.db, worker_id, request.queues, request.claim, request.but_not_of, team
    )
    return [_decrypt(store.cipher, trigger) for trigger in claimed]


def _decrypt(cipher: Cipher, stored: triggers.StoredTrigger) -> ClaimedTrigger:
    claim = msgspec.convert(stored, TriggerClaim, from_attributes=True)
    try:
        return ClaimedTrigger(claim, stored.open(cipher))
    except BadInput as error:
        return ClaimedTrigger(claim, str(error))


@handlers.of(ListTriggers)
def list_triggers(store: OpenStore, request: ListTriggers) -> list[tuple[TriggerKey, bool]]:
    return triggers.held_by(store.db, store.sender.worker_id)


@handlers.of(AppendTriggerLogs, Commit.TOGETHER)
def append_trigger_logs(store: OpenStore, request: AppendTriggerLogs) -> None:
    held = triggers.still_held(store.db, store.sender.worker_id, (key for key, _ in request.logs))
    for key, chunks in request.logs:
        if key in held:
            logs.append(store.db, held[key], chunks)


@handlers.of(FinishTrigger, Commit.AND_NOTIFY)
def finish_trigger(store: OpenStore, request: FinishTrigger) -> None:
    sealed = triggers.seal_handover(store.cipher, request.handover) if request.handover else None
    triggers.finish(store.db, store.sender.worker_id, request.trigger, sealed)


@handlers.of(GiveBackTriggers, Commit.TOGETHER)
def give_back_triggers(store: OpenStore, request: GiveBackTriggers) -> None:
    triggers.give_back(store.db, store.sender.worker_id, request.triggers)
