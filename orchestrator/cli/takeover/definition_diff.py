"""Where a DAG's tasks and settings here differ from those that Airflow reports."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from orchestrator.cli.takeover.airflow import records
from orchestrator.core.scheduling.asset_uris import spellings_of
from orchestrator.core.scheduling.cron import PRESETS
from orchestrator.core.spec.dag import DEFAULT_QUEUE, DagSpec, TaskSpec
from orchestrator.core.spec.schedule import (
    AllOf,
    AssetCondition,
    AssetUpdated,
    Continuous,
    CronIntervals,
    CronTicks,
    Delta,
    DeltaIntervals,
    DeltaTicks,
    Once,
    Schedule,
)
from orchestrator.core.wording import listed

_UNSET = "not set"
_ASSETS = re.compile(r"(Unresolved )?(Dataset|Asset)(Alias)?( or |$)")


def _differs(what: str, theirs: object, ours: object) -> str:
    return f"{what} is {theirs} in Airflow and {ours} here"


def of_tasks(spec: DagSpec, theirs: Sequence[records.Task]) -> Iterator[str]:
    """Yield a sentence for each difference in tasks, edges and the settings of tasks."""
    here, there = {t.task_id: t for t in spec.tasks}, {t.task_id: t for t in theirs}
    shared = here.keys() & there.keys()
    our_edges = {(up, t.task_id) for t in spec.tasks for up in t.upstream}
    their_edges = {(t.task_id, down) for t in theirs for down in t.downstream_task_ids or ()}
    for side, tasks, edges in (
        ("in Airflow", there.keys() - shared, their_edges - our_edges),
        ("here", here.keys() - shared, our_edges - their_edges),
    ):
        if tasks:
            yield f"Tasks that are only {side}: {listed(sorted(tasks))}."
        if arrows := sorted(" >> ".join(edge) for edge in edges if shared.issuperset(edge)):
            yield f"Edges that are only {side}: {listed(arrows)}."
    affected = defaultdict(list)
    for task_id in sorted(shared):
        for name, one, other in _settings(there[task_id], here[task_id], spec):
            if one is not None and one != other:
                affected[_differs(name, one, other)].append(task_id)
    yield from (f"{difference}, for {listed(tasks)}." for difference, tasks in affected.items())


def _settings(
    theirs: records.Task, ours: TaskSpec, spec: DagSpec
) -> Iterator[tuple[str, Any, Any]]:
    names = {theirs.operator_name, (theirs.class_ref or {}).get("class_name")}
    is_internal = (theirs.operator_name or "").startswith("_")
    if not is_internal and names.isdisjoint({ours.operator, ours.task_type or ours.operator}):
        yield "The operator", theirs.operator_name, ours.operator
    yield "end_date", theirs.end_date or _UNSET, ours.end_date or _UNSET
    if spec.details.by_operator:  # which a spec from an earlier release lacks
        seconds = spec.details.of_task(ours.task_id, ours.operator).execution_timeout
        limit = theirs.execution_timeout and theirs.execution_timeout.total
        yield (
            "execution_timeout",
            limit or _UNSET,
            timedelta(seconds=seconds) if seconds else _UNSET,
        )
    yield "trigger_rule", theirs.trigger_rule, ours.trigger_rule
    yield "retries", int(theirs.retries or 0), ours.retry.retries
    if theirs.retry_delay and ours.retry.retries:
        yield "retry_delay", theirs.retry_delay.total, timedelta(seconds=ours.retry.delay)
    on_past = bool(theirs.depends_on_past or theirs.wait_for_downstream)
    yield "depends_on_past", on_past, ours.depends_on_past
    yield "wait_for_downstream", theirs.wait_for_downstream, ours.wait_for_downstream
    yield "pool", theirs.pool, ours.pool
    yield "pool_slots", theirs.pool_slots and int(theirs.pool_slots), ours.pool_slots
    if ours.queue != DEFAULT_QUEUE:  # each installation has its own name for that one
        yield "queue", theirs.queue, ours.queue


def of_limits(spec: DagSpec, theirs: records.Dag, *, looser: bool) -> Iterator[str]:
    """Yield the limits that let more run at once here than in Airflow, or else fewer."""
    for name in ("max_active_runs", "max_active_tasks"):
        one, other = getattr(theirs, name), getattr(spec, name)
        if one is not None and (other > one if looser else other < one):
            yield f"{_differs(name, one, other)}."


def of_schedule(spec: DagSpec, schedule: Schedule, theirs: records.Dag) -> Iterator[str]:
    """Yield the differences in what the schedule is said to be. Its next date tells the rest."""
    if not _is_same_timetable(schedule, theirs.schedule):
        yield f"{_differs('The schedule', theirs.schedule, schedule.summary or None)}."
    if schedule.timetable and theirs.catchup is not None and theirs.catchup != schedule.catchup:
        yield f"{_differs('catchup', theirs.catchup, schedule.catchup)}."
    expression = theirs.asset_expression or theirs.dataset_expression
    uris = {asset.name: asset.uri for asset in spec.assets}
    ours = schedule.assets and _our_condition(schedule.assets, uris)
    if expression and (condition := _their_condition(expression, uris)) != ours:
        yield f"{_differs('The condition on assets', condition, ours)}."
    failures = theirs.max_consecutive_failed_dag_runs, spec.max_consecutive_failed_runs
    if failures[0] not in (None, failures[1]):
        yield f"{_differs('max_consecutive_failed_dag_runs', *failures)}."
    limit = theirs.dag_run_timeout
    limit = limit.total if isinstance(limit, records.Span) else limit
    if (limit or None) != (timeout := spec.run_timeout and timedelta(seconds=spec.run_timeout)):
        yield f"{_differs('dagrun_timeout', limit, timeout)}."


def _is_same_timetable(schedule: Schedule, summary: str | None) -> bool:
    """Whether Airflow's words fit our timetable. Those for any that is not simple always do."""
    of_assets = _ASSETS.match(summary or "")
    words = (summary[of_assets.end() :] if summary and of_assets else summary) or "None"
    match schedule.timetable:
        case None:
            return words == "None" and bool(of_assets) == bool(schedule.assets)
        case CronIntervals(expression) | CronTicks((expression,)):
            return PRESETS.get(words, words).split() == PRESETS.get(expression, expression).split()
        case DeltaIntervals(Delta(seconds, 0)) | DeltaTicks(Delta(seconds, 0)):
            return words == str(timedelta(seconds=seconds)) or "relativedelta" in words.lower()
        case Once():
            return words == "@once"
        case Continuous():
            return words == "@continuous"
    return words != "None"


def _joined(parts: list[str], is_all: bool) -> str:
    distinct = sorted(set(parts))
    return distinct[0] if len(distinct) == 1 else f"({(' & ' if is_all else ' | ').join(distinct)})"


def _spelled(uri: str) -> str:
    return spellings_of(uri)[-1]


def _our_condition(condition: AssetCondition, uris: dict[str, str]) -> str:
    if isinstance(condition, AssetUpdated):
        kind, _, text = condition.key.partition(":")
        return _spelled(uris.get(text, text) if kind == "name" else text)
    parts = [_our_condition(part, uris) for part in condition.parts]
    return _joined(parts, isinstance(condition, AllOf))


def _their_condition(expression: Any, uris: dict[str, str]) -> str:
    match expression:
        case {"all": [*parts]} | {"any": [*parts]}:
            return _joined([_their_condition(part, uris) for part in parts], "all" in expression)
        case {"uri": str(uri)}:
            return _spelled(uri)
        case {"name": str(name)}:
            return _spelled(uris.get(name, name))
        case dict() if len(expression) == 1:
            return _their_condition(next(iter(expression.values())), uris)
    return _spelled(str(expression))
