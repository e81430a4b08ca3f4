"""Finding where our DAGs differ from those of a live Airflow. It changes nothing on either side."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice

from orchestrator.cli.output import console
from orchestrator.cli.takeover import definition_diff, template_diff
from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput, Conflict, Forbidden, NotFound, did_you_mean
from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec
from orchestrator.core.spec.schedule import PlannedRun
from orchestrator.core.states import RunState, TaskState
from orchestrator.core.wording import listed
from orchestrator.protocol.inquiries import Render, RenderedField
from orchestrator.protocol.takeover import NextRunQuery, Standing

_RUNS_LOOKED_AT = 100
_RUNS_RENDERED = 3
_INSTANCES_LOOKED_AT = 2_000  # of one run
_CLOCKS_APART = timedelta(minutes=5)


@dataclass
class Comparison:
    """What was found for one DAG. A remark is about what is harmless, or was not checked."""

    differences: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    templates_compared: int = 0


def require_known(airflow: Airflow, dag_id: str) -> records.Dag:
    try:
        if (dag := airflow.dag(dag_id)).exists:
            return dag
    except NotFound:
        pass
    hint = did_you_mean(dag_id, airflow.dag_ids)
    raise NotFound(f"The Airflow at {airflow.url} has no DAG {dag_id!r}.{hint}")


def compare(airflow: Airflow, cluster: Cluster, dag_id: str) -> Comparison:
    try:
        standing = cluster.standing(dag_id)
    except (NotFound, BadInput):
        return Comparison(["It is not on this cluster. Submit the folder that has it."])
    try:
        theirs, tasks = airflow.details(dag_id), airflow.tasks(dag_id)
    except NotFound:
        return Comparison(["Airflow does not have it."])
    spec, found = standing.spec, Comparison()
    if not standing.is_guessed and spec.dialect.version != airflow.dialect:
        found.differences.append(
            f"It follows Airflow {spec.dialect.version} here, because {spec.dialect.reason}. "
            f"Submit it with --airflow {airflow.dialect}."
        )
    if theirs.has_import_errors:
        found.remarks.append("Its file no longer loads in Airflow, which shows it as it last did.")
    found.differences += definition_diff.of_tasks(spec, tasks)
    found.differences += definition_diff.of_limits(spec, theirs, looser=True)
    found.remarks += definition_diff.of_limits(spec, theirs, looser=False)
    schedule = spec.schedule_as(airflow.dialect)
    found.differences += definition_diff.of_schedule(spec, schedule, theirs)
    if standing.lacking_pools:
        found.differences.append(f"Its pools are not here: {listed(standing.lacking_pools)}.")
    if schedule.timetable or theirs.next_run:
        # Twice, as Airflow may make a run between our looks at its runs and at its next date.
        again = _next_date_difference(airflow, cluster, standing)
        if again and (difference := _next_date_difference(airflow, cluster, standing)):
            found.differences.append(difference)
    _compare_templates(airflow, cluster, spec, theirs, found)
    return found


def _next_date_difference(airflow: Airflow, cluster: Cluster, standing: Standing) -> str | None:
    """Compare Airflow's next run with the one that we would make after the same history."""
    dag_id, now = standing.spec.dag_id, airflow.now()
    dag = airflow.dag(dag_id)
    theirs, automated, passed = dag.next_run, [], None
    for run in airflow.latest_runs(dag_id):
        if passed is None and theirs and run.date and run.date < theirs.logical_date:
            passed = run  # its scheduler may be stepping over dates that have manual runs
        if run.is_automated:
            automated.append(run.interval)
        if len(automated) == 2:
            break
    # Airflow works the date out when it loads the file or makes a run, so it may lag by one run.
    lasts = dict.fromkeys([*(automated or [None]), *([passed.interval] if passed else [])])
    moments = [now, *([dag.last_parsed_time] if dag.last_parsed_time else [])]
    ours = []
    try:
        for last in lasts:
            for at in moments:
                ours.append(cluster.next_run(dag_id, NextRunQuery(airflow.dialect, last, at)))
                if _is_same_run(
                    theirs, ours[-1], reads_clock=bool(ours[-1] and ours[-1].run_after == at)
                ):
                    return None
    except BadInput as error:
        return str(error)
    return f"The next run is {_dates(theirs)} in Airflow, and would be {_dates(ours[0])} here."


def _is_same_run(theirs: PlannedRun | None, ours: PlannedRun | None, *, reads_clock: bool) -> bool:
    if theirs is None or ours is None:
        return theirs is ours
    if reads_clock:  # as a timedelta does that is due at once
        return abs(theirs.run_after - ours.run_after) < _CLOCKS_APART
    return (theirs.logical_date, theirs.interval) == (ours.logical_date, ours.interval)


def _dates(run: PlannedRun | None) -> str:
    if run is None:
        return "none"
    start, end = (
        moment.isoformat(timespec="seconds") for moment in (run.interval.start, run.interval.end)
    )
    return f"the one at {end}" if start == end else f"the one for {start} to {end}"


def _compare_templates(
    airflow: Airflow, cluster: Cluster, spec: DagSpec, dag: records.Dag, found: Comparison
) -> None:
    """Only a field's latest run can fault it, as the file may have been edited since the others."""
    seen: set[str] = set()
    left_out: dict[str, dict[str, None]] = {}
    their_root = (dag.fileloc or "").removesuffix(spec.file).rstrip("/")
    for run in _recent_runs(airflow, spec.dag_id):
        if not (instances := _rendered_instances(airflow, spec.dag_id, run)):
            continue
        try:
            rendering = cluster.render(
                spec.dag_id, _render_inquiry(airflow, spec.dag_id, run, [*instances.values()])
            )
        except (BadInput, Conflict) as error:
            found.differences.append(f"Its templates were not compared. {error}")
            return
        for ours in rendering.fields:
            kept, name = (
                instances[ours.task_id].rendered_fields or {},
                f"{ours.task_id}.{ours.name}",
            )
            if ours.name not in kept or (ours.varies and not kept[ours.name]):
                continue
            theirs = kept[ours.name]
            is_same = not ours.error and template_diff.is_same(
                theirs, ours, rendering.root, their_root
            )
            if why := _why_not_compared(theirs, ours, is_same):
                left_out.setdefault(why, {})[name] = None
                continue
            found.templates_compared += bool(theirs)
            if not is_same:
                text = _template_difference(name, run, theirs, ours)
                (found.remarks if name in seen else found.differences).append(text)
            seen.add(name)
    found.remarks += (
        f"Not compared, as {why}: {listed([*names])}." for why, names in left_out.items()
    )


def _recent_runs(airflow: Airflow, dag_id: str) -> list[records.Run]:
    """The latest ended runs, latest first, with one of each kind if there is."""
    ended = [run for run in islice(airflow.latest_runs(dag_id), _RUNS_LOOKED_AT) if run.has_ended]
    of_each_kind = {run.run_type: run for run in reversed(ended)}.values()
    return [run for at, run in enumerate(ended) if at < _RUNS_RENDERED or run in of_each_kind]


def _rendered_instances(
    airflow: Airflow, dag_id: str, run: records.Run
) -> dict[str, records.TaskInstance]:
    """One instance of each task that has rendered something."""
    every = (each for page, _ in airflow.instance_pages(dag_id, run.run_id) for each in page)
    return {
        each.task_id: each
        for each in islice(every, _INSTANCES_LOOKED_AT)
        if any((each.rendered_fields or {}).values())
    }


def _render_inquiry(
    airflow: Airflow, dag_id: str, run: records.Run, instances: Sequence[records.TaskInstance]
) -> Render:
    past = run.as_past()
    info = RunInfo(
        dag_id=dag_id,
        run_id=past.run_id,
        run_type=past.run_type,
        state=RunState.RUNNING,
        logical_date=past.logical_date,
        interval_start=past.interval.start if past.interval else None,
        interval_end=past.interval.end if past.interval else None,
        run_after=past.run_after,
        conf=json.dumps(past.conf),
        queued_at=past.queued_at,
        started_at=past.started_at,
        triggering_user=past.triggering_user,
    )
    tasks = tuple(
        TaskInfo(
            task_id=each.task_id,
            map_index=each.map_index,
            state=TaskState.RUNNING,
            tries=each.try_number,
            max_tries=each.max_tries or 0,
            worker=each.hostname,
            started_at=each.start_date,
        )
        for each in instances
    )
    return Render(airflow.dialect, info, tasks)


def _why_not_compared(theirs: object, ours: RenderedField, is_same: bool) -> str | None:
    if ours.varies and not (is_same and ours.text):
        return ours.varies
    if not is_same and template_diff.is_cut(theirs):
        return "it is too long for Airflow to keep"
    if not (is_same or ours.error or ours.is_plain):
        return "it holds objects, which print otherwise here"
    return None


def _template_difference(name: str, run: records.Run, theirs: object, ours: RenderedField) -> str:
    if ours.error:
        return f"{name} does not render here for the run {run.run_id}: {ours.error}"
    as_text = isinstance(theirs, str) and not isinstance(ours.value, str)
    one, other = template_diff.excerpts(theirs, ours.text if as_text else ours.value)
    return f"{name} gave {one} in the run {run.run_id}, and gives {other} here."


@dataclass
class Settings:
    """The Variables, connections and pools of Airflow that we lack, and Variables that differ."""

    lacking: dict[str, list[str]] = field(default_factory=dict)
    other_values: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def sentences(self) -> Iterator[str]:
        for kind, names in self.lacking.items():
            if names:
                yield f"{kind.title()} that are not here: {console.first_of(names, 50)}."
        if self.other_values:
            yield f"Variables with another value here: {console.first_of(self.other_values, 50)}."
        yield from self.remarks


def compare_settings(airflow: Airflow, cluster: Cluster) -> Settings:
    found = Settings()
    for kind, name in (("variables", "key"), ("connections", "conn_id"), ("pools", "name")):
        try:
            theirs = airflow.settings(kind)
            ours = {each[name] for each in cluster.client.list(f"/{kind}")}
            found.lacking[kind] = sorted(theirs.keys() - ours - {DEFAULT_POOL})
            if kind == "variables" and theirs.keys() & ours:
                values = {
                    each["key"]: each["value"] for each in cluster.client.get("/exports/variables")
                }
                known = {k: v for k, v in theirs.items() if isinstance(v, str) and MASK not in v}
                found.other_values = sorted(k for k in known if values.get(k, known[k]) != known[k])
        except (Forbidden, BadInput) as error:
            found.remarks.append(f"The {kind} were not compared. {error}")
    return found
