"""Moving DAGs from a live Airflow to this cluster, so that no interval runs twice or not at all.

The history is copied while Airflow still runs them, so they are paused only for the last few runs.
Each step is stored on the cluster before it is taken, and can be taken again.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from orchestrator.cli.output import console
from orchestrator.cli.takeover import ties
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.history_copy import HistoryCopy
from orchestrator.cli.takeover.move import Ledger, Moved, Patience, progress_bar
from orchestrator.core.errors import Conflict
from orchestrator.core.states import FINAL_STATES, IN_FLIGHT_STATES
from orchestrator.core.wording import listed
from orchestrator.protocol.inquiries import Render
from orchestrator.protocol.takeover import Resumed, Stage, Takeover

# A run whose tasks have all got this far ends in spite of a pause: Airflow looks once a minute.
_UNDER_WAY = FINAL_STATES | IN_FLIGHT_STATES
_CLOSING_SECONDS = 150.0


def require_unfrozen(dag_id: str, open_runs: Sequence[str]) -> None:
    """Refuse a DAG that someone has paused in Airflow while these runs were open."""
    if open_runs:
        raise Conflict(
            f"{dag_id} is paused in Airflow, which holds its open runs: {listed(open_runs)}. "
            "Unpause it there until they have ended, or mark them as failed."
        )


class Adoption:
    """One `airflow adopt`, from the moment that the user has agreed to it."""

    def __init__(
        self,
        airflow: Airflow,
        cluster: Cluster,
        ledger: Ledger,
        patience: Patience,
        since: datetime | None,
    ) -> None:
        self._airflow, self._cluster, self._ledger = airflow, cluster, ledger
        self._patience, self._since = patience, since
        self._copies: dict[str, HistoryCopy] = {}

    def begin(self, dag_ids: Sequence[str], settle_version: Callable[[str], object]) -> None:
        """Pause them all here, and settle their version of Airflow where that is a guess."""
        for dag_id in dag_ids:
            self._begin(dag_id)
        for dag_id in dag_ids:
            if self._ledger.standings[dag_id].spec.dialect.guessed:
                settle_version(dag_id)
            spec, has_backend = self._cluster.standing(dag_id).spec, self._has_xcom_backend(dag_id)
            self._copies[dag_id] = HistoryCopy(
                self._airflow, self._cluster, spec, self._since, has_backend
            )

    def run(self, groups: Sequence[ties.Group]) -> Iterator[Moved]:
        """Adopt each group, and yield its DAGs when it is done."""
        # Those that an interrupted adoption has paused do not wait for the others' history.
        stopped = [group for group in groups if any(map(self._is_stopped, ties.members(group)))]
        for some in (stopped, [group for group in groups if group not in stopped]):
            for dag_id in (dag_id for group in some for dag_id in ties.members(group)):
                self._catch_up(dag_id, is_shown=True)
            for group in self._patience.in_turn(some, self._busy):
                yield from self._take_over(group)

    def _is_stopped(self, dag_id: str) -> bool:
        """Whether we have paused it in Airflow, or were about to."""
        is_begun = self._ledger.stage(dag_id) is Stage.ADOPTING
        return is_begun and self._ledger[dag_id].was_paused is False

    def _begin(self, dag_id: str) -> None:
        airflow, ledger = self._airflow, self._ledger
        if ledger.stage(dag_id) is None:
            takeover = Takeover(Stage.ADOPTING, airflow.api_url, checked_until=airflow.now())
        elif self._is_stopped(dag_id) and airflow.dag(dag_id).is_paused:
            takeover = ledger[dag_id]
        else:
            takeover = ledger[dag_id].ended_as(Stage.ADOPTING)
        ended = (run for run in islice(airflow.latest_runs(dag_id), 50) if run.has_ended)
        landmark = next(((run.run_id, run.start_date) for run in ended if run.start_date), None)
        ledger.store(dag_id, replace(takeover, api_url=airflow.api_url, landmark=landmark))

    def _has_xcom_backend(self, dag_id: str) -> bool:
        """Whether our workers have one, and so presumably Airflow's."""
        return self._cluster.render(dag_id, Render(self._airflow.dialect)).has_xcom_backend

    def _catch_up(self, dag_id: str, *, is_shown: bool = False) -> None:
        began_at, (_, total) = self._airflow.now(), next(self._airflow.run_pages(dag_id))
        with progress_bar(f"Copying {dag_id}", total, is_shown=is_shown) as advance:
            self._copies[dag_id].catch_up(self._ledger[dag_id], advance)
        self._ledger.change(dag_id, checked_until=began_at, is_copied=self._since is None)

    def _busy(self, dag_ids: Sequence[str]) -> dict[str, str]:
        """The open runs of those that are not paused by us."""
        busy = {}
        for dag_id in (dag_id for dag_id in dag_ids if not self._is_stopped(dag_id)):
            runs = self._airflow.open_runs(dag_id)
            if runs and self._airflow.dag(dag_id).is_paused:
                require_unfrozen(dag_id, runs)
            has_no_gap = self._patience.finds_no_gap(dag_id, runs)
            if runs and not (has_no_gap and self._task_states(dag_id, runs) <= _UNDER_WAY):
                busy[dag_id] = f"open runs in Airflow: {listed(runs)}"
        return busy

    def _task_states(self, dag_id: str, run_ids: Sequence[str]) -> set[str | None]:
        states: set[str | None] = set()
        for run_id in run_ids:
            for page, _ in self._airflow.instance_pages(dag_id, run_id):
                states |= {each.state for each in page} or {None}
                if not states <= _UNDER_WAY:  # which is all that matters
                    return states
        return states

    def _take_over(self, group: ties.Group) -> Iterator[Moved]:
        members = ties.members(group)
        while not (all(map(self._stop, group)) and self._copy_the_rest(members)):
            self._let_go_on(members)
        resumed = self._cluster.resume({dag_id: self._copies[dag_id].last for dag_id in members})
        for dag_id in members:
            self._ledger.note_resumed(dag_id)
        return (self._report(dag_id, resumed[dag_id]) for dag_id in members)

    def _stop(self, step: Sequence[str]) -> bool:
        """Pause these in Airflow when none has an open run. False if one has slipped in."""
        while busy := self._busy(step):
            self._patience.wait(busy)
        for dag_id in step:
            if not self._is_stopped(dag_id):
                # After a slip it keeps the first time, as Airflow may have skipped dates since.
                stopped_at = self._ledger[dag_id].stopped_at or self._cluster.standing(dag_id).now
                was_paused = bool(self._airflow.dag(dag_id).is_paused)
                self._ledger.change(dag_id, was_paused=was_paused, stopped_at=stopped_at)
            if self._is_stopped(dag_id):
                self._airflow.set_paused(dag_id, True)
        return self._is_at_rest(step)

    def _is_at_rest(self, dag_ids: Sequence[str]) -> bool:
        for dag_id in dag_ids:
            if not self._airflow.dag(dag_id).is_paused:
                self._ledger.change(dag_id, was_paused=None)
                raise Conflict(f"Someone has unpaused {dag_id} in Airflow, so it stays there.")
        return all(map(self._comes_to_rest, dag_ids))

    def _comes_to_rest(self, dag_id: str) -> bool:
        """Wait for the open runs of a paused DAG. False if one of them is frozen."""
        active_at = time.monotonic()
        while runs := self._airflow.open_runs(dag_id):
            states = self._task_states(dag_id, runs)
            if states & IN_FLIGHT_STATES:
                active_at = time.monotonic()
            is_overdue = time.monotonic() > active_at + _CLOSING_SECONDS
            if is_overdue or not (self._is_stopped(dag_id) and states <= _UNDER_WAY):
                return False
            self._patience.wait({dag_id: f"runs that are about to end: {listed(runs)}"})
        return True

    def _copy_the_rest(self, members: Sequence[str]) -> bool:
        for dag_id in members:
            self._catch_up(dag_id)
            self._copies[dag_id].copy_waiting_events()
        return self._is_at_rest(members)

    def _let_go_on(self, members: Sequence[str]) -> None:
        """Unpause them in Airflow, each after those that would miss its asset updates."""
        console.say(
            f"A run has slipped in, so {listed(members)} can go on in Airflow until it ends."
        )
        for dag_id in reversed(members):
            if self._is_stopped(dag_id):
                self._airflow.set_paused(dag_id, False)
            self._ledger.change(dag_id, was_paused=None)

    def _report(self, dag_id: str, resumed: Resumed) -> Moved:
        copy, remarks = self._copies[dag_id], []
        if resumed.made_up:
            remarks.append(
                f"{console.counted(resumed.made_up, 'run')} came due meanwhile, to run here."
            )
        if copy.clashing:
            runs = listed(sorted(copy.clashing))
            remarks.append(f"Both sides have run or changed these, and ours are kept: {runs}.")
        if copy.incomplete:
            runs = listed(sorted(copy.incomplete))
            remarks.append(f"Airflow's API did not list every task instance of {runs}.")
        for flaw, names in copy.flawed_xcoms.items():
            remarks.append(f"Of the XCom {listed(sorted(names))}: {flaw}.")
        return Moved(dag_id, resumed.paused, copy.runs, remarks)
