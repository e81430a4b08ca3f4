"""Assets and their events, which version 1 calls datasets."""

from collections.abc import Sequence

from orchestrator.core.connections import masked_fields
from orchestrator.core.spec.dag import Dialect
from orchestrator.services.dags.asset_queries import (
    AssetDetail,
    Event,
    Mention,
    QueuedUpdate,
    TriggeredRun,
)
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.versions import V1, Version


def _reference(mention: Mention) -> Json:
    task = {"task_id": mention.task_id} if mention.task_id else {}
    return {"dag_id": mention.dag_id, **task, "created_at": mention.at, "updated_at": mention.at}


def asset_view(version: Version, detail: AssetDetail) -> Json:
    asset, (event_id, updated_at) = detail.asset, detail.latest or (None, None)
    scheduled = [_reference(each) for each in asset.mentions if each.task_id is None]
    view: Json = {
        "id": asset.id,
        "uri": asset.uri,
        "extra": asset.extra,
        "created_at": asset.created_at,
        "updated_at": asset.updated_at,
        "producing_tasks": [_reference(each) for each in asset.mentions if each.writes],
    }
    if version is V1:
        aliases = [{"id": alias.id, "name": alias.name} for alias in asset.aliases]
        return view | {"consuming_dags": scheduled, "aliases": aliases}
    return view | {
        "name": asset.name,
        "group": asset.group,
        "extra": masked_fields.hide(asset.extra, Dialect.AIRFLOW_3),
        "scheduled_dags": scheduled,
        "consuming_tasks": [_reference(m) for m in asset.mentions if m.task_id and not m.writes],
        "aliases": [alias._asdict() for alias in asset.aliases],
        "watchers": [
            {"name": each.name, "trigger_id": each.id, "created_date": asset.updated_at}
            for each in detail.watchers
        ],
        "last_asset_event": {"id": event_id, "timestamp": updated_at},
    }


def _run_view(version: Version, run: TriggeredRun, event_id: int) -> Json:
    view: Json = {
        "dag_id": run.dag_id,
        "state": run.state,
        "end_date": run.ended_at,
        "data_interval_start": run.interval_start,
        "data_interval_end": run.interval_end,
    }
    if version is V1:
        date = run.logical_date or run.run_after
        return view | {"dag_run_id": run.run_id, "logical_date": date, "start_date": run.started_at}
    return view | {
        "run_id": run.run_id,
        "logical_date": run.logical_date,
        "start_date": run.started_at or run.queued_at,  # which may not be null
        "partition_key": None,
        "triggering": run.latest_event_id == event_id,
    }


def event_view(version: Version, event: Event) -> Json:
    view: Json = {
        "id": event.id,
        "extra": event.extra,
        "source_dag_id": event.dag_id,
        "source_run_id": event.run_id,
        "source_task_id": event.task_id,
        "source_map_index": event.map_index,
        "timestamp": event.at,
        "created_dagruns": [_run_view(version, run, event.id) for run in event.runs],
    }
    if version is V1:
        return view | {"dataset_id": event.asset_id, "dataset_uri": event.uri}
    return view | {
        "asset_id": event.asset_id,
        "uri": event.uri,
        "name": event.name,
        "group": event.group,
        "extra": masked_fields.hide(event.extra, Dialect.AIRFLOW_3),
        "partition_key": None,
    }


def events_view(version: Version, events: Sequence[Event], total: int) -> Json:
    name = "dataset_events" if version is V1 else "asset_events"
    return {name: [event_view(version, each) for each in events], "total_entries": total}


def queued_view(version: Version, queued: QueuedUpdate) -> Json:
    view: Json = {"dag_id": queued.dag_id, "created_at": queued.since}
    if version is V1:
        return view | {"uri": queued.uri}
    return view | {"asset_id": queued.asset_id, "dag_display_name": queued.dag_display_name}
