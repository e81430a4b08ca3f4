"""Handing out triggers, and acting on their events: resuming a task, or updating an asset."""

import msgspec

from orchestrator.core import limits
from orchestrator.core.errors import BadInput
from orchestrator.core.records import AssetEvent, AssetUpdate
from orchestrator.core.states import Ending
from orchestrator.core.validation import conf_text, parse_conf
from orchestrator.core.wording import shortened
from orchestrator.protocol.cluster.attempts import Handover
from orchestrator.protocol.cluster.triggers import (
    AppendTriggerLogs,
    ClaimedTrigger,
    ClaimTriggers,
    ClaimWatchers,
    FinishTrigger,
    GetWatchedAssets,
    GiveBackTriggers,
    ListTriggers,
    ListWatchers,
    ReleaseWatcher,
    ReportWatcherEvent,
    SetWatcherLogs,
    TriggerClaim,
    TriggerContents,
    TriggerKey,
    WatcherClaim,
)
from orchestrator.protocol.deferral import Fired, Firing, Resumption
from orchestrator.protocol.notices import Outcome
from orchestrator.services.bundles import asset_news
from orchestrator.services.workers import authorization
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.cluster import receipts
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import approvals, assets, logs, triggers, watchers
from orchestrator.store.secrets.cipher import Cipher

handlers = Handlers()


def begin_wait(store: OpenStore, instance_id: int, outcome: Outcome, secrets: list[str]) -> None:
    """Store what a task that has just given up its slot waits for: a trigger, or a person."""
    deferral = outcome.deferral
    assert deferral
    if outcome.ending is Ending.AWAITING_INPUT:
        resumption = Resumption(deferral.method, deferral.kwargs, Fired(Firing.REPLY, ""))
        sealed = triggers.seal_handover(store.cipher, Handover(resumption, secrets))
        approvals.begin_wait(store.db, instance_id, sealed, deferral.seconds)
    else:
        triggers.add(store.db, store.cipher, instance_id, TriggerContents(deferral, secrets))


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


@handlers.of(ClaimWatchers)
def claim_watchers(store: OpenStore, request: ClaimWatchers) -> list[WatcherClaim]:
    worker_id, _, team = store.sender
    return watchers.claim(
        store.db, worker_id, request.queues, request.claim, request.but_not_of, team
    )


@handlers.of(ListWatchers)
def list_watchers(store: OpenStore, request: ListWatchers) -> list[tuple[TriggerKey, bool]]:
    return watchers.held_by(store.db, store.sender.worker_id)


def _watched(store: OpenStore, key: TriggerKey) -> tuple[str, dict[str, str]]:
    if (found := watchers.assets_of(store.db, store.sender.worker_id, key)) is None:
        raise authorization.not_covered("that watcher")
    return found


@handlers.of(GetWatchedAssets)
def get_watched_assets(store: OpenStore, request: GetWatchedAssets) -> dict[str, str]:
    return _watched(store, request.watcher)[1]


@handlers.of(ReportWatcherEvent, Commit.AND_NOTIFY)
def report_watcher_event(store: OpenStore, request: ReportWatcherEvent) -> None:
    db, (team, names) = store.db, _watched(store, request.watcher)
    extra = conf_text(parse_conf(request.extra, "event"), "event")
    if receipts.issue(db, store.sender.worker_id, request.receipt):
        now = current_time(db)
        for uri, name in names.items():
            update = AssetUpdate(name, uri, extra, secrets=tuple(request.secrets))
            event = AssetEvent(update, now, team=team)
            asset_news.tell_of_update(db, event, assets.record(db, event))
        watchers.note_success(db, request.watcher)


@handlers.of(SetWatcherLogs, Commit.TOGETHER)
def set_watcher_logs(store: OpenStore, request: SetWatcherLogs) -> None:
    for key, text in request.logs:
        watchers.set_log(store.db, store.sender.worker_id, key, text)


@handlers.of(ReleaseWatcher, Commit.TOGETHER)
def release_watcher(store: OpenStore, request: ReleaseWatcher) -> None:
    error = request.error and shortened(request.error, limits.REASON_CHARS)
    watchers.release(store.db, store.sender.worker_id, request.watcher, error)
