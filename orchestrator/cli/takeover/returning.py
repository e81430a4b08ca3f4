"""Giving DAGs back to Airflow, so that it repeats no date that has run here.

Its API makes only manual runs, and its scheduler goes on after its last scheduled or backfilled
one. It steps over a date that has a run, one date in each of its loops, and starts afresh whenever
it loads the file. So Airflow 3 gets our last run as a backfill's, and Airflow 2 only a few dates.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.cli.output import console
from orchestrator.cli.takeover import ties
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.move import Ledger, Moved, Patience, progress_bar
from orchestrator.cli.takeover.recording import Recorder
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.spec.dag import DagSpec, Dialect
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import RunState
from orchestrator.core.wording import listed
from orchestrator.protocol.takeover import RETURNED_PREFIX, Outlook, Stage, Takeover

# By default Airflow loads a file every 30 s, and an idle scheduler loops once a second.
MOST_PASSES = 20
_RELOAD_SECONDS = 90.0
_PASSING_SECONDS = 75.0
_MOST_TRIES = 5  # at handing over between two runs of a schedule that does not catch up
NOT_CARRIED = (
    "Not carried over: logs, XComs, asset events, and the tries and times of tasks. "
    "Airflow will have the runs as manual ones."
)


class WouldRepeat(Conflict):
    """Airflow would not go on where we stop."""


def _is_resumable(outlook: Outlook) -> bool:
    return not outlook.repeats and outlook.passes <= MOST_PASSES


def require_resumable(dag_id: str, outlook: Outlook) -> None:
    """Refuse a DAG for which Airflow would repeat a date, or never get past ours."""
    if _is_resumable(outlook):
        return
    if outlook.repeats:
        dates = listed([run.logical_date.isoformat() for run in outlook.repeats])
        problem = f"would make runs for {dates}, which is time that the schedule has covered here"
    else:
        problem = (
            f"would have to step over {outlook.passes} dates that ran here, and it starts afresh "
            "each time that it loads the file, so it might never make another run"
        )
    way_out = "Move its start_date in Airflow past the last run here."
    if outlook.last and (date := outlook.last.logical_date):
        way_out = (
            "Its API cannot tell it where to go on, but its command line can. Pause the DAG here, "
            f"and run there: airflow dags backfill {dag_id} --mark-success --ignore-dependencies "
            f"--ignore-first-depends-on-past -s {date.isoformat()} -e {date.isoformat()}"
        )
    raise WouldRepeat(f"{dag_id} cannot return yet. Airflow's scheduler {problem}. {way_out}")


class Return:
    """One `airflow return`, from the moment that the user has agreed to it."""

    def __init__(
        self, airflow: Airflow, cluster: Cluster, ledger: Ledger, patience: Patience
    ) -> None:
        self._airflow, self._cluster = airflow, cluster
        self._ledger, self._patience = ledger, patience
        self._recorders: dict[str, Recorder] = {}

    def run(self, groups: Sequence[ties.Group]) -> Iterator[Moved]:
        """Return each group, and yield its DAGs when it is done."""
        named = [dag_id for group in groups for dag_id in ties.members(group)]
        yield from [
            self._call_off(d) for d in named[::-1] if self._ledger.stage(d) is Stage.ADOPTING
        ]
        groups = ties.only(
            groups, [d for d in named if self._ledger.stage(d) is not Stage.RETURNED]
        )
        for dag_id in (dag_id for group in groups for dag_id in ties.members(group)):
            graph = Graph(self._spec(dag_id))
            self._recorders[dag_id] = Recorder(self._airflow, self._cluster, graph)
            self._catch_up(dag_id, is_shown=True)
        for group in self._patience.in_turn(groups, self._busy):
            yield from self._hand_back(group)

    def _call_off(self, dag_id: str) -> Moved:
        """Undo an adoption that has got as far as pausing the DAG in Airflow."""
        self._ledger.change(dag_id)  # which pauses it here, come what may
        self._airflow.set_paused(dag_id, False)
        self._ledger.store(dag_id, self._ledger[dag_id].ended_as(Stage.RETURNED))
        schedule = self._spec(dag_id).schedule_as(self._airflow.dialect)
        skips = "It does not catch up, so of the runs that came due meanwhile it makes the last."
        return Moved(dag_id, False, 0, [skips] * bool(schedule.timetable and not schedule.catchup))

    def _spec(self, dag_id: str) -> DagSpec:
        return self._ledger.standings[dag_id].spec

    def _catch_up(self, dag_id: str, *, is_shown: bool = False) -> None:
        self._require_paused_there(dag_id)
        total = sum(map(len, self._cluster.own_run_pages(dag_id))) if is_shown else 0
        self._ledger.recording.add(dag_id)
        with progress_bar(f"Recording {dag_id}", total, is_shown=is_shown) as advance:
            self._recorders[dag_id].catch_up(advance)
        self._ledger.recording.remove(dag_id)

    def _require_paused_there(self, dag_id: str) -> None:
        if not self._airflow.dag(dag_id).is_paused:
            raise Conflict(
                f"Someone has unpaused {dag_id} in Airflow. Pause it there, and repeat this."
            )

    def _busy(self, dag_ids: Sequence[str]) -> dict[str, str]:
        busy = {}
        for standing in map(self._cluster.standing, dag_ids):
            dag_id = standing.spec.dag_id
            if standing.held_runs:
                held = console.counted(standing.held_runs, "open run")
                raise Conflict(
                    f"{dag_id} is paused here, which holds {held}. "
                    "Unpause it until they have ended, or cancel them."
                )
            if self._patience.finds_no_gap(dag_id, standing.open_runs) and not standing.paused:
                self._try_to_stop(dag_id, lets_runs_end=True)
            if standing.open_runs:
                busy[dag_id] = f"open runs here: {listed(standing.open_runs)}"
        return busy

    def _hand_back(self, group: ties.Group) -> Iterator[Moved]:
        members = ties.members(group)
        for tries in range(1, _MOST_TRIES + 1):
            for step in group:
                self._stop(step)
            try:
                outlooks = {dag_id: self._finish_record(dag_id) for dag_id in members}
            except WouldRepeat:
                self._go_on_here(members)
                raise
            # Runs that leave no gap would only pile up.
            behind = [
                d for d in members if outlooks[d].would_skip and not self._ledger[d].lets_runs_end
            ]
            if tries == _MOST_TRIES or not behind:
                break
            console.say("Runs have come due that Airflow would skip, so they run here first.")
            self._go_on_here(members)
        paused = {dag_id: bool(self._ledger[dag_id].was_paused) for dag_id in members}
        for dag_id in members:
            self._ledger.change(dag_id, is_recorded=True, returned_at=self._airflow.now())
        for dag_id in reversed(members):  # so that none misses an asset update of another
            if not paused[dag_id]:
                self._airflow.set_paused(dag_id, False)
            self._ledger.store(dag_id, self._ledger[dag_id].ended_as(Stage.RETURNED))
        return (self._report(dag_id, paused[dag_id], outlooks[dag_id]) for dag_id in members)

    def _stop(self, step: Sequence[str]) -> None:
        """Pause these here, at a moment when none has an open run."""
        while True:
            while busy := self._busy(step):
                self._patience.wait(busy)
            stopped = list(filter(self._try_to_stop, step))
            if len(stopped) == len(step):
                return
            self._go_on_here(stopped)

    def _try_to_stop(self, dag_id: str, *, lets_runs_end: bool = False) -> bool:
        ledger, standing = self._ledger, self._cluster.standing(dag_id)
        known = standing.takeover or Takeover(Stage.RETURNING, self._airflow.api_url)
        if known.stage is not Stage.RETURNING or known.was_paused is None:
            known = replace(
                known,
                was_paused=standing.paused,
                stopped_at=standing.now,
                lets_runs_end=lets_runs_end,
            )
        return ledger.store(
            dag_id, replace(known, stage=Stage.RETURNING, api_url=self._airflow.api_url)
        )

    def _go_on_here(self, dag_ids: Sequence[str]) -> None:
        for dag_id in self._cluster.resume(dict.fromkeys(dag_ids)):
            self._ledger.note_resumed(dag_id)

    def _finish_record(self, dag_id: str) -> Outlook:
        """Record the last runs, and make sure of where Airflow's scheduler will go on."""
        self._catch_up(dag_id)
        outlook = self._look_ahead(dag_id)
        if outlook.passes > 1 or outlook.repeats:
            self._move_on(dag_id, outlook)
            outlook = self._once_reloaded(dag_id)
        require_resumable(dag_id, outlook)
        if self._spec(dag_id).schedule.assets:
            for asset in self._airflow.queued_assets(dag_id):
                if asset.uri not in outlook.waiting:  # it has had its run here
                    self._airflow.unqueue(dag_id, asset)
        self._require_paused_there(dag_id)
        return outlook

    def _look_ahead(self, dag_id: str) -> Outlook:
        return self._cluster.outlook(dag_id, self._airflow.dag(dag_id).next_run)

    def _move_on(self, dag_id: str, outlook: Outlook) -> None:
        """Have Airflow 3 go on after our last run, if it lets us."""
        airflow, recorder, last = self._airflow, self._recorders[dag_id], outlook.last
        if airflow.dialect is Dialect.AIRFLOW_2 or last is None:
            return
        run_id = RETURNED_PREFIX + last.run_id
        if run_id in recorder.recorded and not airflow.run(dag_id, run_id).is_automated:
            self._ledger.recording.add(dag_id)
            with suppress(BadInput):  # as when another backfill is open, or the DAG allows none
                airflow.backfill_again(dag_id, last)
            recorder.align(run_id, last)
            self._ledger.recording.remove(dag_id)

    def _once_reloaded(self, dag_id: str) -> Outlook:
        """Wait for Airflow to work out its next date again, unless it does no harm as it is."""
        give_up_at, is_asked = time.monotonic() + _RELOAD_SECONDS, False
        while True:
            outlook = self._look_ahead(dag_id)
            if _is_resumable(outlook) or time.monotonic() > give_up_at:
                return outlook
            if not is_asked:
                console.say(f"Waiting for Airflow to work out the next date of {dag_id} again.")
                self._airflow.reparse(self._airflow.dag(dag_id))
            is_asked = True
            time.sleep(1)

    def _has_passed(self, dag_id: str) -> bool:
        give_up_at = time.monotonic() + _PASSING_SECONDS
        while self._look_ahead(dag_id).passes:
            if time.monotonic() > give_up_at:
                return False
            time.sleep(0.5)
        return True

    def _report(self, dag_id: str, is_paused: bool, outlook: Outlook) -> Moved:
        recorder, spec = self._recorders[dag_id], self._spec(dag_id)
        remarks = []
        for why, run_ids in recorder.left_out.items():
            remarks.append(f"Not recorded: {listed(sorted(run_ids))}. {why}.")
        if recorder.has_masked_conf:
            remarks.append("Secrets in the conf of runs are masked there.")
        if queued := sum(state == RunState.QUEUED for state in recorder.recorded.values()):
            remarks.append(
                f"Airflow 2's API cannot end a run with teardown tasks as a success. Its scheduler "
                f"ends {queued} such: it runs no task for that, but calls the DAG's callback."
            )
        if outlook.waiting:
            remarks.append(
                f"Updates that arrived here and await a run are lost: {listed(outlook.waiting)}."
            )
        if outlook.would_skip:
            remarks.append(
                "Its runs follow too closely for a clean handover: Airflow may skip one."
            )
        if outlook.passes > 1 and not is_paused and not self._has_passed(dag_id):
            remarks.append(
                "Airflow's scheduler has not yet stepped over the dates that ran here. If it makes "
                "no new run, raise its min_file_process_interval until it has."
            )
        if (
            self._airflow.dialect is Dialect.AIRFLOW_2
            and spec.schedule.catchup
            and any(t.depends_on_past for t in spec.tasks)
        ):
            remarks.append(
                "For depends_on_past, Airflow 2's next run looks at its own last scheduled run."
            )
        return Moved(dag_id, is_paused, len(recorder.recorded), remarks)
