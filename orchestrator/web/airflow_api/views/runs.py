"""Runs."""

import json
from datetime import datetime

from orchestrator.core.runs.searches import MATERIALIZATION, OPERATOR_TRIGGERED
from orchestrator.core.states import RunType, TriggeredBy
from orchestrator.services.runs.run_search import RunEntry
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.versions import V1, Version
from orchestrator.web.airflow_api.views.dags import version_view

_MATERIALIZED = {"run_type": MATERIALIZATION, "triggered_by": TriggeredBy.REST_API}


def duration(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end else None


def run_view(version: Version, entry: RunEntry) -> Json:
    run, info = entry.run, entry.run.info
    both = {
        "dag_id": info.dag_id,
        "dag_run_id": info.run_id,
        "state": info.state,
        "logical_date": info.logical_date,
        "data_interval_start": info.interval_start,
        "data_interval_end": info.interval_end,
        "start_date": info.started_at,
        "end_date": info.ended_at,
        "last_scheduling_decision": None,
        "conf": json.loads(run.shown_conf),
        "note": run.note,
    }
    is_manual = info.run_type is RunType.MANUAL
    if version is V1:
        return {
            **both,
            "execution_date": info.logical_date,
            "external_trigger": is_manual,
            "run_type": info.run_type.replace("asset_", "dataset_"),
        }
    is_by_task = is_manual and run.triggered_by is TriggeredBy.OPERATOR
    return {
        **both,
        "dag_display_name": entry.code.display_name,
        "dag_versions": [version_view(entry.code)],
        "duration": duration(info.started_at, info.ended_at),
        "queued_at": info.queued_at,
        "run_after": info.run_after,
        "run_type": OPERATOR_TRIGGERED if is_by_task else info.run_type,
        "triggered_by": run.triggered_by,
        "triggering_user_name": run.triggering_user,
        **dict.fromkeys(("bundle_version", "partition_key", "partition_date")),
        **(_MATERIALIZED if is_manual and run.triggered_by is TriggeredBy.ASSET else {}),
    }
