"""For `run --watch`: runs the watchers of a DAG's assets until their events start a run."""

import time
from collections.abc import Iterable, Sequence

from orchestrator.cli.local.engine import LocalEngine
from orchestrator.cli.local.follow import Interruptions
from orchestrator.cli.output import console
from orchestrator.coordinator.scheduled_runs import make_asset_run
from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.core.records import AssetUpdate
from orchestrator.core.scheduling.asset_conditions import is_met, keys_in, keys_of
from orchestrator.core.spec.assets import AssetSpec
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.wording import listed
from orchestrator.protocol.transport import JOBS
from orchestrator.store import events
from orchestrator.store.bundles import dags
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import runs, watchers

_LOOK_SECONDS = 0.05


def watched_assets(awaiting: DagSpec, declaring: DagSpec) -> list[AssetSpec]:
    """The assets that one DAG is scheduled on, and to which another, or itself, gives watchers."""
    wanted = keys_in(condition) if (condition := awaiting.schedule.assets) else set()
    return [asset for asset in declaring.assets if asset.watchers and _keys_of(asset) & wanted]


def _keys_of(asset: AssetSpec) -> set[str]:
    return keys_of(AssetUpdate(asset.name, asset.uri))


def wait_for_run(
    engine: LocalEngine, spec: DagSpec, loaded: Iterable[DagSpec], interruptions: Interruptions
) -> runs.Run | None:
    """Return the run that the events call for. None if a watcher fails, or on Ctrl-C."""
    made: list[runs.Run] = []

    def start_run_if_due() -> None:
        with engine.database.transaction(notify=True) as db:
            if pk := make_asset_run(db, dags.get(db, spec.dag_id), spec, current_time(db)):
                events.add(db, events.Kind.RUN_QUEUED, dag_id=spec.dag_id)
                watchers.delete_all(db)
                made.append(runs.by_pk(db, pk))
        if made:  # which ends the trigger at this yield, before it takes another message
            raise Forbidden("The run has started.")

    engine.after_watcher_event = start_run_if_due
    _start_watchers(engine, spec, loaded)
    while True:
        with engine.database.transaction() as db:
            watching = watchers.list_current(db)
            if made or interruptions.count or any(each.error for each in watching):
                watchers.delete_all(db)
                break
        time.sleep(_LOOK_SECONDS)
    engine.worker.on_wakeup(engine.worker.identity.id)
    _show(engine, watching)
    return made[0] if made else None


def _start_watchers(engine: LocalEngine, spec: DagSpec, loaded: Iterable[DagSpec]) -> None:
    declared = {each.dag_id: found for each in loaded if (found := watched_assets(spec, each))}
    watched = [asset for assets in declared.values() for asset in assets]
    keys = {key for asset in watched for key in _keys_of(asset)}
    if not (spec.schedule.assets and is_met(spec.schedule.assets, keys)):
        raise BadInput(f"--watch: watchers alone cannot meet the schedule of {spec.dag_id!r}.")
    with engine.database.transaction() as db:
        for dag_id, assets in declared.items():
            version = dags.get(db, dag_id).dag_version_id
            watchers.add(db, dag_id, version, assets, engine.worker.identity.queues[0])
    names = listed(sorted({asset.name for asset in watched}))
    console.say(f"Watching {names}. Ctrl-C stops it.")
    engine.worker.on_wakeup(JOBS)


def _show(engine: LocalEngine, watching: Sequence[watchers.Watcher]) -> None:
    for each in {each.log: each for each in watching}.values():  # equal watchers share a log
        console.print_tail(each.name, engine.logs.shown(each.log.encode()), err=True)
        if each.error:
            console.say(f"The watcher {each.name!r} has stopped. {each.error}")
