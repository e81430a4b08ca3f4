"""What a submission would do to one DAG: its tasks, its next runs, and those that start at once."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.previews import settings
from orchestrator.core.previews.report import Change, DagPreview, NextRun, Outlook, Setting
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.scheduling import timetables
from orchestrator.core.scheduling.asset_conditions import is_met
from orchestrator.core.scheduling.stored_plans import flaws_of_runs
from orchestrator.core.spec.dag import DagSpec, guess_picks_dates, how_to_choose
from orchestrator.core.spec.schedule import Continuous, Custom, PlannedRun
from orchestrator.protocol.cluster.previews import PreviewLoaded
from orchestrator.protocol.inquiries import Finding
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import assets, runs

_NEXT_RUNS = 3
_MOST_COUNTED = 1_000
# Counting takes time. Once this many runs are counted, it stops sooner for the DAGs that are left.
_COUNTED_IN_ALL, _FEWER_COUNTED = 30_000, 50
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_OF_THE_SCHEDULE = frozenset({"schedule", "start_date", "end_date", "catchup"})
_NOT_ASKED = Finding(fault="Its timetable could not be asked.")


class Comparison:
    """Compares the DAGs that a preview has loaded with those in use, as of one moment."""

    def __init__(
        self, db: sa.Connection, loaded: PreviewLoaded, pauses_new_dags: bool, now: datetime
    ) -> None:
        self._db, self._loaded, self._now = db, loaded, now
        self._pauses_new_dags = pauses_new_dags
        self._counted = 0
        self._loaded_before = {spec.dag_id: spec for spec in loaded.before}

    def untouched(self, spec: DagSpec, change: Change) -> DagPreview:
        paused = dags.get(self._db, spec.dag_id).paused
        return DagPreview(dag_id=spec.dag_id, change=change, file=spec.file, paused=paused)

    def of(self, dag_id: str, stored: DagSpec | None, after: DagSpec | None) -> DagPreview:
        """One of the two versions may be missing."""
        dag = dags.lookup(self._db, dag_id)  # it may have been removed before, and come back
        most = _MOST_COUNTED if self._counted < _COUNTED_IN_ALL else _FEWER_COUNTED
        if after is None or (stored and _starts_the_same_runs(stored, after)):
            most = _NEXT_RUNS
        before = self._outlook(dag, stored, self._loaded.runs_before, most) if stored else None
        if after is None:
            assert stored
            removed = self.untouched(stored, "removed")
            return replace(removed, tasks_removed=tuple(_task_ids(stored)), before=before)
        outlook = self._outlook(dag, after, self._loaded.runs_after, most)
        paused = dag.paused if dag else after.starts_paused or self._pauses_new_dags
        is_continuous = isinstance(after.schedule.timetable, Continuous)
        added = DagPreview(
            dag_id=dag_id,
            change="added",
            file=after.file,
            tasks_added=tuple(_task_ids(after)),
            before=before,
            after=outlook,
            paused=paused,
            runs_at_once=0 if paused or not after.max_active_runs else outlook.due,
            max_active_runs=1 if is_continuous else after.max_active_runs,
            rendered=self._loaded.rendered.get(dag_id),
        )
        return self._compared(added, stored, after) if stored else added

    def _compared(self, preview: DagPreview, stored: DagSpec, after: DagSpec) -> DagPreview:
        # Placeholders, folders and the day make no difference between two loads of one preview.
        before = self._loaded_before.get(stored.dag_id, stored)
        before = settings.without_clock(stored, before, after)
        old, new = _task_ids(before), _task_ids(after)
        of_dag, of_tasks = settings.of_dag(before, after), settings.of_tasks(before, after)
        if stored.dag_id not in self._loaded_before:  # its values may be from real connections
            of_dag = _names_only(of_dag)
            of_tasks = {task_id: _names_only(each) for task_id, each in of_tasks.items()}
        fields = preview.rendered.fields if preview.rendered else ()
        touched = {*of_tasks, *(field.task_id for field in fields)}
        assert preview.before
        assert preview.after
        schedule_changed = (
            any(setting.name in _OF_THE_SCHEDULE for setting in of_dag)
            or preview.after.due > preview.before.due
            or (isinstance(after.schedule.timetable, Custom) and preview.before != preview.after)
        )
        is_changed = old.keys() != new.keys() or of_dag or touched or schedule_changed
        # The runs that are due anyway, and wait for room, are none of this submission's doing.
        starts_runs = schedule_changed or not before.max_active_runs
        return replace(
            preview,
            change="changed" if is_changed else "same",
            tasks_added=tuple(task_id for task_id in new if task_id not in old),
            tasks_changed=tuple(
                task_id for task_id in new if task_id in old and task_id in touched
            ),
            tasks_removed=tuple(task_id for task_id in old if task_id not in new),
            settings=of_dag,
            task_settings=of_tasks,
            schedule_changed=schedule_changed,
            runs_at_once=preview.runs_at_once if starts_runs else 0,
        )

    def _outlook(
        self, dag: Dag | None, spec: DagSpec, asked: Mapping[str, Finding], most: int
    ) -> Outlook:
        """Follow `coordinator/scheduled_runs.py`, for the runs that are due and a few more."""
        schedule, now = spec.schedule, self._now
        outlook = Outlook(schedule.summary or "none")
        if dag.awaits_choice(spec) if dag else guess_picks_dates(spec):
            return replace(outlook, problem=how_to_choose(spec.dag_id, spec.file))
        planned: Iterable[PlannedRun] = timetables.runs_after(
            schedule, dag and dag.last_interval, now
        )
        is_cut = False
        if isinstance(schedule.timetable, Custom):
            found = asked.get(spec.dag_id, _NOT_ASKED)
            flaw = next(flaws_of_runs(found.runs), None)
            if flaw or (found.fault and not found.runs):
                return replace(outlook, problem=flaw or found.fault)
            planned, is_cut = [run.dates for run in found.runs], found.is_cut and not found.fault
        elif isinstance(schedule.timetable, Continuous):
            planned = islice(planned, 1)
        free = self._without_a_run(spec.dag_id, planned, most)
        due = [run for run in free if run.run_after <= now][:most]
        self._counted += len(due)
        return replace(
            outlook,
            next_runs=tuple(
                NextRun(iso(run.logical_date), iso(run.run_after)) for run in free[:_NEXT_RUNS]
            ),
            due=len(due) + self._has_updates(spec),
            more_due=sum(run.run_after <= now for run in free) > len(due)
            or (is_cut and len(due) == len(free)),
            last_due=iso(due[-1].logical_date) if due else None,
        )

    def _without_a_run(
        self, dag_id: str, planned: Iterable[PlannedRun], most: int
    ) -> list[PlannedRun]:
        """The first of these, less the dates that a person or a backfill has run already."""
        free: list[PlannedRun] = []
        taken = None
        for run in planned:
            if taken is None:
                taken = runs.logical_dates(self._db, dag_id, run.logical_date, _END_OF_TIME)
            if run.logical_date not in taken:
                free.append(run)
            if len(free) > most or (len(free) >= _NEXT_RUNS and run.run_after > self._now):
                break
        return free

    def _has_updates(self, spec: DagSpec) -> bool:
        """Whether the updates of assets that wait for the DAG meet its condition."""
        if spec.schedule.assets is None:
            return False
        return is_met(spec.schedule.assets, assets.waiting_since(self._db, spec.dag_id).keys())


def _starts_the_same_runs(before: DagSpec, after: DagSpec) -> bool:
    is_custom = isinstance(after.schedule.timetable, Custom)
    is_held_up = not before.max_active_runs or guess_picks_dates(before) > guess_picks_dates(after)
    return before.schedule == after.schedule and not (is_custom or is_held_up)


def _names_only(differing: Iterable[Setting]) -> tuple[Setting, ...]:
    return tuple(Setting(setting.name) for setting in differing)


def _task_ids(spec: DagSpec) -> dict[str, None]:
    """In the order of the file."""
    return dict.fromkeys(task.task_id for task in spec.tasks)
