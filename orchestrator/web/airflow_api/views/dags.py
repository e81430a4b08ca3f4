"""DAGs, their versions and their tasks."""

from base64 import urlsafe_b64encode
from collections.abc import Mapping
from datetime import timedelta
from uuid import NAMESPACE_URL, uuid5

from orchestrator.core.runs.searches import Code
from orchestrator.core.scheduling.cron import PRESETS
from orchestrator.core.spec import schedule as when
from orchestrator.core.spec.dag import DagSpec, ParamSpec, TaskSpec
from orchestrator.core.spec.details import iso_duration
from orchestrator.services.dags.dag_search import DagEntry, fails_to_load
from orchestrator.store.bundles.records import Dag
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.versions import V1, Version

_UNUSED_IN_V1 = ("last_pickled", "pickle_id", "root_dag_id", "scheduler_lock")
_DELTA_FIELDS = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds")
_ABSOLUTE_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def uuid_of(*key: object) -> str:
    """An id in the form that version 2 has, which stays the same for the same key."""
    return str(uuid5(NAMESPACE_URL, ascii(key)))


def file_token(dag: Dag) -> str:
    """Names a DAG's file. It is no secret, and gives no access."""
    return urlsafe_b64encode(f"{dag.bundle_id}:{dag.summary.file}".encode()).decode().rstrip("=")


def version_view(code: Code) -> Json:
    version = code.version
    return {
        "id": uuid_of("version", version.pk),
        "version_number": version.number,
        "dag_id": version.dag_id,
        "dag_display_name": code.display_name,
        "bundle_name": version.bundle,
        "bundle_version": None,
        "bundle_url": None,
        "created_at": version.submitted_at,
    }


def dag_view(version: Version, entry: DagEntry) -> Json:
    dag, spec, name = entry.dag, entry.code.graph.spec, entry.code.display_name
    limits = (
        t.max_active_per_dag is not None or t.max_active_per_run is not None for t in spec.tasks
    )
    both = {
        "dag_id": dag.dag_id,
        "dag_display_name": name,
        "description": spec.description,
        "is_paused": dag.paused,
        "fileloc": spec.file,
        "file_token": file_token(dag),
        "owners": dag.summary.owners,
        "last_parsed_time": entry.loaded_at,
        "last_expired": None,
        "has_import_errors": fails_to_load(dag),
        "has_task_concurrency_limits": any(limits),
        "max_active_runs": spec.max_active_runs,
        "max_active_tasks": spec.max_active_tasks,
        "max_consecutive_failed_dag_runs": spec.max_consecutive_failed_runs,
        "timetable_description": spec.schedule.summary or "Only when it is triggered",
        "next_dagrun_data_interval_start": entry.next_interval and entry.next_interval.start,
        "next_dagrun_data_interval_end": entry.next_interval and entry.next_interval.end,
    }
    if version is V1:
        return {
            **both,
            **dict.fromkeys(_UNUSED_IN_V1),
            "default_view": "grid",
            "is_active": dag.present,
            "is_subdag": False,
            "next_dagrun": dag.next_logical_date,
            "next_dagrun_create_after": dag.next_run_at,
            "schedule_interval": _schedule_interval(spec.schedule),
            "tags": [{"name": tag} for tag in spec.tags],
        }
    is_periodic = not isinstance(spec.schedule.timetable, when.Once | when.Continuous | None)
    may_backfill = not spec.allowed_run_types or "backfill" in spec.allowed_run_types
    return {
        **both,
        "allowed_run_types": spec.allowed_run_types or None,
        "bundle_name": dag.bundle,
        "bundle_version": None,
        "is_backfillable": is_periodic and may_backfill,
        "is_stale": not dag.present,
        "last_parse_duration": None,
        "next_dagrun_logical_date": dag.next_logical_date,
        "next_dagrun_run_after": dag.next_run_at,
        "relative_fileloc": spec.file,
        "tags": [{"name": t, "dag_id": dag.dag_id, "dag_display_name": name} for t in spec.tags],
        "timetable_partitioned": False,
        "timetable_periodic": is_periodic,
        "timetable_summary": _summary(spec.schedule),
    }


def details_view(
    version: Version, entry: DagEntry, running_runs: int, asset_ids: Mapping[str, int]
) -> Json:
    spec = entry.code.graph.spec
    details, schedule = spec.details, spec.schedule
    both = {
        **dag_view(version, entry),
        "catchup": schedule.catchup,
        "concurrency": spec.max_active_tasks,
        "doc_md": spec.doc,
        "start_date": schedule.start_date,
        "end_date": schedule.end_date,
        "is_paused_upon_creation": details.is_paused_upon_creation,
        "last_parsed": entry.loaded_at,
        "params": params_view(version, spec.params, None),
        "render_template_as_native_obj": details.renders_native_objects,
        "timezone": details.timezone or getattr(schedule.timetable, "timezone", "UTC"),
    }
    assets = schedule.assets and _asset_expression(version, spec, asset_ids, schedule.assets)
    if version is V1:
        return {
            **both,
            "dag_run_timeout": _time_delta(spec.run_timeout),
            "dataset_expression": assets,
            "orientation": "LR",
            "template_searchpath": details.template_searchpath or None,
        }
    timeout = spec.run_timeout
    return {
        **both,
        "active_runs_count": running_runs,
        "asset_expression": assets,
        "dag_run_timeout": timeout and iso_duration(timeout),
        "default_args": details.default_args,
        "is_favorite": False,
        "latest_dag_version": version_view(entry.code),
        "owner_links": details.owner_links,
        "rerun_with_latest_version": None,
        "template_search_path": details.template_searchpath or None,
    }


def params_view(version: Version, params: Mapping[str, ParamSpec], source: str | None) -> Json:
    more = {"__class": "airflow.models.param.Param"} if version is V1 else {"source": source}
    return {
        name: {"value": p.default, "schema": p.schema, "description": p.description, **more}
        for name, p in params.items()
    }


def task_view(version: Version, code: Code, task: TaskSpec) -> Json:
    spec = code.graph.spec
    details = spec.details.of_task(task.task_id, task.operator)
    backoff = task.retry.backoff
    links = [{"name": name} if version is V1 else name for name in details.extra_links]
    module = {"module_path": details.module} if details.module else {}
    return {
        "task_id": task.task_id,
        "task_display_name": task.display_name or task.task_id,
        "class_ref": {"class_name": task.task_type or task.operator, **module},
        "operator_name": task.operator,
        "owner": task.owner,
        "doc_md": task.doc,
        "start_date": task.start_date,
        "end_date": task.end_date,
        "trigger_rule": task.trigger_rule,
        "depends_on_past": task.depends_on_past,
        "wait_for_downstream": task.wait_for_downstream,
        "downstream_task_ids": sorted(code.graph.children[task.task_id]),
        "is_mapped": task.mapped_by == task.task_id,
        "retries": float(task.retry.retries),
        "retry_delay": _time_delta(task.retry.delay),
        "retry_exponential_backoff": bool(backoff) if version is V1 else float(backoff),
        "execution_timeout": _time_delta(details.execution_timeout),
        "queue": task.queue,
        "pool": task.pool,
        "pool_slots": float(task.pool_slots),
        "priority_weight": float(task.priority_weight),
        "weight_rule": task.weight_rule,
        "params": params_view(version, spec.params, "dag"),
        "template_fields": details.template_fields,
        "extra_links": links,
        "ui_color": details.ui_color,
        "ui_fgcolor": details.ui_fgcolor,
    }


def _time_delta(seconds: float | None) -> Json | None:
    if seconds is None:
        return None
    span = timedelta(seconds=seconds)
    parts = {name: getattr(span, name) for name in ("days", "seconds", "microseconds")}
    return {"__type": "TimeDelta", **parts}


def _summary(schedule: when.Schedule) -> str | None:
    match schedule.timetable:
        case when.CronIntervals(expression):
            times = PRESETS.get(expression, expression)
        case when.CronTicks(expressions):
            times = ", ".join(PRESETS.get(each, each) for each in expressions)
        case when.DeltaIntervals(period) | when.DeltaTicks(period) if not period.months:
            times = str(timedelta(seconds=period.seconds))
        case None:
            return "Asset" if schedule.assets else None
        case when.DeltaIntervals() | when.DeltaTicks() if not schedule.assets:
            return schedule.summary.removeprefix("every ")
        case _:
            return schedule.summary
    return f"Asset or {times}" if schedule.assets else times


def _schedule_interval(schedule: when.Schedule) -> Json | None:
    timetable = schedule.timetable
    if isinstance(timetable, when.DeltaIntervals | when.DeltaTicks) and not schedule.assets:
        if not timetable.period.months:
            return _time_delta(timetable.period.seconds)
        years, months = divmod(timetable.period.months, 12)
        days, seconds = divmod(int(timetable.period.seconds), 86_400)
        zeros = dict.fromkeys((*_DELTA_FIELDS, "microseconds", *_ABSOLUTE_FIELDS), 0)
        parts = {"years": years, "months": months, "days": days, "seconds": seconds}
        return {"__type": "RelativeDelta", **zeros, **parts}
    text = (_summary(schedule) or "").replace("Asset", "Dataset", 1) if schedule.assets else None
    value = text or schedule.summary
    return {"__type": "CronExpression", "value": value} if value else None


def _asset_expression(
    version: Version, spec: DagSpec, ids: Mapping[str, int], condition: when.AssetCondition
) -> object:
    if not isinstance(condition, when.AssetUpdated):
        parts = [_asset_expression(version, spec, ids, part) for part in condition.parts]
        return {"all" if isinstance(condition, when.AllOf) else "any": parts}
    kind, _, name = condition.key.partition(":")
    if kind == "alias":
        return {"alias": name if version is V1 else {"name": name, "group": "asset"}}
    asset = next((each for each in spec.assets if getattr(each, kind) == name), None)
    if version is V1:
        return asset.uri if asset else name
    if asset is None:
        return {"asset_ref": {kind: name}}
    named = {"uri": asset.uri, "name": asset.name, "group": asset.group}
    return {"asset": {**named, "id": ids.get(asset.uri)}}
