"""The background job of a preview: loading new code and the code in use, both with placeholders."""

import dataclasses
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import Unreachable
from orchestrator.core.previews.report import FileChanges, Rendered
from orchestrator.core.records import RunInfo
from orchestrator.core.scheduling import timetables
from orchestrator.core.spec import soundness
from orchestrator.core.spec.changes import any_changed
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.load_report import LoadReport, LoadWarning
from orchestrator.core.spec.schedule import Custom, Interval, PlannedRun
from orchestrator.core.states import RunState, RunType
from orchestrator.core.validation import run_id_for
from orchestrator.core.wording import listed
from orchestrator.protocol.cluster.previews import PlanPreview, PreviewLoaded, PreviewPlan
from orchestrator.protocol.inquiries import Finding, NextRuns
from orchestrator.protocol.jobs import Answering
from orchestrator.protocol.notices import Found
from workers.bundles import installer
from workers.context import WorkerContext
from workers.loading.dag_files import AT_ONCE
from workers.previews import placeholder_faults, templates
from workers.previews.preview_requests import Backends, PreviewRequests
from workers.previews.sides import Side
from workers.previews.templates import Pair, Version

_FOLDER_PREFIX = "orchestrator-preview-"
_MOST_RUNS, _MOST_AHEAD, _PLANNING_SECONDS = 1_001, 3, 2.0


def load_preview(context: WorkerContext) -> PreviewLoaded | None:
    """Return what the job's code would change. None if nobody waits for that any longer."""
    assert context.job
    if (plan := context.cluster.call(PlanPreview(context.job))) is None:
        return None
    _remove_abandoned_folders()
    backends = Backends(context)
    confined = dataclasses.replace(context, preview=partial(PreviewRequests, context, backends))
    try:
        with (
            tempfile.TemporaryDirectory(
                prefix=_FOLDER_PREFIX, ignore_cleanup_errors=True
            ) as folder,
            installer.with_placeholders(),
        ):
            return _compare(confined, plan, Path(folder).resolve(), backends)
    except (Unreachable, OSError) as error:
        return PreviewLoaded(fault=f"The worker could not load it: {error}")


def _remove_abandoned_folders() -> None:
    """Remove those that were left by a worker which was killed during a preview."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 2 * limits.PREVIEW_KEPT_SECONDS:
                shutil.rmtree(folder)


def _compare(
    context: WorkerContext, plan: PreviewPlan, folder: Path, backends: Backends
) -> PreviewLoaded:
    olds = [
        Side.unpacked(context, each.code, folder / f"old{number}", each.dags)
        for number, each in enumerate(plan.in_use)
    ]
    before: dict[str, Version] = {}
    for side in olds:
        side.install()
        if side is olds[0] and side.python:
            backends.use_code(str(side.root), side.python)
        side.load({file for file, _ in side.in_use.values()})
        specs = side.placeless(side.loaded.report, LoadReport).dags
        before |= {spec.dag_id: Version(side, spec) for spec in specs if spec.dag_id in side.in_use}

    new = Side.unpacked(context, plan.code, folder / "new0", plan.earlier)
    new.install(is_new=True, current_lock=plan.current_lock)
    new.load()
    unknown = placeholder_faults.unknown_files(new, olds)
    report = placeholder_faults.report_of(new, olds, unknown)
    report = replace(report, warnings=(*report.warnings, *_warnings(new, backends)))
    report = new.placeless(report, LoadReport)
    loaded = PreviewLoaded(report, new.code.lock, tuple(unknown))
    if report.errors and not (plan.keep_going and report.broken_files):
        return loaded

    after = {s.dag_id: Version(new, s) for s in report.dags if s.file not in report.broken_files}
    runs_before, runs_after = _custom_runs(plan, before), _custom_runs(plan, after)
    return replace(
        loaded,
        before=tuple(version.spec for version in before.values()),
        rendered=_rendered(plan, before, after, runs_after),
        runs_before=runs_before,
        runs_after=runs_after,
        files=_file_changes(olds[0].checksums if olds else {}, new.checksums),
    )


def _rendered(
    plan: PreviewPlan,
    before: Mapping[str, Version],
    after: Mapping[str, Version],
    custom_runs: Mapping[str, Finding],
) -> dict[str, Rendered]:
    in_use = {dag_id for each in plan.in_use for dag_id in each.dags}
    pairs, uncompared = [], {}
    for dag_id, new in after.items():
        old, latest = before.get(dag_id), plan.latest_runs.get(dag_id)
        if old is None and dag_id in in_use:
            uncompared[dag_id] = Rendered(None, None, problem="The code in use did not load it.")
        elif old is None or old.side.code != new.side.code:
            run = latest or _made_up_run(new.spec, custom_runs.get(dag_id))
            pairs.append(Pair(old, new, run, is_made_up=latest is None))
    return templates.compare(sorted(pairs, key=_has_same_graph)) | uncompared


def _has_same_graph(pair: Pair) -> bool:
    return pair.before is not None and not any_changed(
        {"": pair.before.spec}, {"": pair.after.spec}
    )


def _warnings(new: Side, backends: Backends) -> Iterator[LoadWarning]:
    for file, requests in new.loaded.requests.items():
        if keys := sorted(requests.variables_written):
            message = (
                f"As it loads, it sets or deletes {listed(keys)}. A preview stores no Variable."
            )
            yield LoadWarning("writes-variable", message, file)
    if backends.have_failed:
        message = (
            "A secrets backend did not answer, so some Variables or connections may be missing."
        )
        yield LoadWarning("secrets-backend", message, "environment")


def _custom_runs(plan: PreviewPlan, versions: Mapping[str, Version]) -> dict[str, Finding]:
    """Ask each custom timetable for the runs that are due, and a few more."""

    def ask(dag_id: str) -> Finding:
        side, spec = versions[dag_id]
        last = plan.last_intervals.get(dag_id)
        inquiry = NextRuns(last, spec.schedule.catchup, _MOST_RUNS, _MOST_AHEAD, _PLANNING_SECONDS)
        ended = side.run(Answering(side.source_of(spec), dag_id, inquiry))
        if not isinstance(ended.result, Found):
            return Finding(fault="Its timetable did not answer.")
        finding = side.placeless(ended.result.finding, Finding)
        fault = finding.fault and ended.requests.masker.hide(finding.fault)[: limits.REASON_CHARS]
        return Finding(finding.runs, finding.is_cut, fault=fault)

    custom = [d for d, each in versions.items() if isinstance(each.spec.schedule.timetable, Custom)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(custom, pool.map(ask, custom), strict=True))


def _made_up_run(spec: DagSpec, planned: Finding | None) -> RunInfo:
    """The first run of a DAG that has had none. Without a schedule, one triggered for today."""
    now, run_type = datetime.now(UTC), RunType.SCHEDULED
    is_sound = next(soundness.flaws(spec), None) is None
    dates = timetables.next_run(spec.schedule, None, now) if is_sound else None
    if planned and planned.runs:
        dates = planned.runs[0].dates
    if dates is None:
        today, run_type = now.replace(hour=0, minute=0, second=0, microsecond=0), RunType.MANUAL
        dates = PlannedRun(today, Interval(today, today), today)
    return RunInfo(
        dag_id=spec.dag_id,
        run_id=run_id_for(run_type, dates.logical_date),
        run_type=run_type,
        state=RunState.RUNNING,
        logical_date=dates.logical_date,
        interval_start=dates.interval.start,
        interval_end=dates.interval.end,
        run_after=dates.run_after,
        started_at=dates.run_after,
    )


def _file_changes(old: Mapping[str, object], new: Mapping[str, object]) -> FileChanges:
    return FileChanges(
        tuple(sorted(new.keys() - old.keys())),
        tuple(sorted(name for name in old.keys() & new.keys() if old[name] != new[name])),
        tuple(sorted(old.keys() - new.keys())),
    )
