"""Having a worker render the templates of Airflow's recent runs, and judging what it finds."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from orchestrator.cli.takeover import template_diff
from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.core.records import TaskInfo
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.states import RunType, TaskState
from orchestrator.core.wording import listed
from orchestrator.protocol.inquiries import Render, RenderedField

_RUNS_LOOKED_AT = 100
_RUNS_RENDERED = 3
_INSTANCES_LOOKED_AT = 2_000  # of one run


class TemplateCheck:
    """Compares the templates of one DAG.

    The file may have been edited since a run. So a field is faulted only by its latest run, and by
    its latest that nobody has triggered.
    """

    def __init__(self, airflow: Airflow, cluster: Cluster, spec: DagSpec, dag: records.Dag) -> None:
        self._airflow, self._cluster, self._dag_id = airflow, cluster, spec.dag_id
        self._their_root = (dag.fileloc or "").removesuffix(spec.file).rstrip("/")
        self._seen: dict[str, set[str]] = defaultdict(set)  # by field: the kinds of run
        self._left_out: dict[str, dict[str, None]] = defaultdict(dict)  # fields, by the reason
        self._faulted: dict[str, str] = {}
        self._doubted: dict[str, str] = {}
        self.compared = 0

    def run(self) -> None:
        for run in _recent_runs(self._airflow, self._dag_id):
            if instances := _rendered_instances(self._airflow, self._dag_id, run):
                inquiry = _render_inquiry(self._airflow, self._dag_id, run, [*instances.values()])
                rendering = self._cluster.render(self._dag_id, inquiry)
                for ours in rendering.fields:
                    kept = instances[ours.task_id].rendered_fields or {}
                    if ours.name in kept and (kept[ours.name] or not ours.varies):
                        self._judge(run, kept[ours.name], ours, rendering.root)

    def _judge(self, run: records.Run, theirs: object, ours: RenderedField, root: str) -> None:
        name = f"{ours.task_id}.{ours.name}"
        is_same = not ours.error and template_diff.is_same(theirs, ours, root, self._their_root)
        if why := _why_not_compared(theirs, ours, is_same):
            self._left_out[why][name] = None
            return
        self.compared += bool(theirs)
        seen = self._seen[name]
        is_latest = not seen or (seen == {RunType.MANUAL} and run.run_type != RunType.MANUAL)
        seen.add(run.run_type)
        if not is_same and name not in self._faulted:
            found = self._faulted if is_latest else self._doubted
            found.setdefault(name, _template_difference(name, run, theirs, ours))

    @property
    def differences(self) -> list[str]:
        return list(self._faulted.values())

    @property
    def remarks(self) -> list[str]:
        left_out = (f"Not compared, as {why}: {listed([*n])}." for why, n in self._left_out.items())
        return [
            *(text for name, text in self._doubted.items() if name not in self._faulted),
            *left_out,
        ]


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
    return Render(airflow.dialect, run.as_past().as_info(dag_id), tasks)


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
