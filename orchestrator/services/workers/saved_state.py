"""The state stores, in which user code keeps what must outlast its process."""

from orchestrator.core.runs.retries import after
from orchestrator.protocol.cluster.holds import Hold
from orchestrator.protocol.cluster.task_data import ReadAnswer, WriteState
from orchestrator.protocol.questions import GetState
from orchestrator.services.workers import authorization
from orchestrator.services.workers.authorization import Asker
from orchestrator.services.workers.handlers import OpenStore
from orchestrator.store.bundles import asset_catalog
from orchestrator.store.cluster import receipts
from orchestrator.store.secrets import states


def read(store: OpenStore, hold: Hold | None, asker: Asker, wanted: GetState) -> ReadAnswer:
    db, cipher = store.db, store.cipher
    if wanted.asset is None:
        state = states.of_task(db, cipher, authorization.instance_of(hold), wanted.key)
    else:
        uri = asset_catalog.uri_for(db, wanted.asset)
        state = states.of_asset(db, cipher, uri, wanted.key, asker.team or "")
    return ReadAnswer(state.value, frozenset(state.secrets)) if state else ReadAnswer(None)


def write(store: OpenStore, request: WriteState) -> None:
    """Change a value. A task that is being stopped still may, as its `on_kill` has cause to."""
    db, change = store.db, request.change
    team = authorization.writer_of(store, request.hold).team or ""
    key, state = change.key, change.value and states.State(change.value, request.secrets)
    states.check(key, change.value)
    if not receipts.issue(db, store.sender.worker_id, request.receipt):
        return
    if change.asset is not None:
        uri = asset_catalog.uri_for(db, change.asset)
        if key and state:
            states.put_for_asset(db, store.cipher, uri, key, team, state)
        else:
            states.delete_of_asset(db, uri, key, team)
    elif key and state:
        claim = authorization.require_attempt(store, request.hold)
        expires_at = None if change.seconds is None else after(claim.now, change.seconds)
        last_try = claim.task.tries if change.until_success else None
        states.put_for_task(db, store.cipher, claim.instance_id, key, state, expires_at, last_try)
    else:
        states.delete_of_task(db, authorization.instance_of(request.hold), key)
