"""What adopting and returning share: both sides, each DAG's stored progress, and waiting."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from orchestrator.cli.output import console
from orchestrator.cli.takeover import ties
from orchestrator.cli.takeover.airflow.session import AT_ONCE
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.core.errors import Conflict, Forbidden
from orchestrator.protocol.takeover import Stage, Standing, Takeover

_POLL_SECONDS = 1.0
_REMINDER_SECONDS = 60.0


class Moved(NamedTuple):
    """A DAG that has arrived on the other side."""

    dag_id: str
    paused: bool
    runs: int
    remarks: list[str]


class Ledger:
    """How far each DAG's move is. The cluster stores it, and this is the last that it was told."""

    def __init__(self, cluster: Cluster, dag_ids: Sequence[str]) -> None:
        self._cluster = cluster
        self.standings: dict[str, Standing] = {d: cluster.standing(d) for d in dag_ids}
        self._takeovers = {d: s.takeover for d, s in self.standings.items() if s.takeover}
        self.recording: set[str] = set()  # of these, Airflow may have runs that are half recorded
        for dag_id, standing in self.standings.items():
            if not standing.may_move:
                raise Forbidden(
                    f"Moving {dag_id} needs the role operator in the team {standing.team!r}."
                )

    def __getitem__(self, dag_id: str) -> Takeover:
        return self._takeovers[dag_id]

    def stage(self, dag_id: str) -> Stage | None:
        return self._takeovers[dag_id].stage if dag_id in self._takeovers else None

    def store(self, dag_id: str, takeover: Takeover) -> bool:
        """Pause it here and store its progress. False if a return has to wait for an open run."""
        before = self._takeovers.get(dag_id)
        self._takeovers[dag_id] = takeover  # first, as the answer may be lost
        if not (is_stored := self._cluster.record_progress(dag_id, takeover)):
            self._takeovers.pop(dag_id)
            self._takeovers |= {dag_id: before} if before else {}
        return is_stored

    def change(self, dag_id: str, **changes: Any) -> None:
        if not self.store(dag_id, replace(self[dag_id], **changes)):
            raise Conflict(f"Someone has started a run of {dag_id!r} here. Repeat the command.")

    def note_resumed(self, dag_id: str) -> None:
        self._takeovers[dag_id] = self[dag_id].ended_as(Stage.ADOPTED)

    def warnings(self) -> list[str]:
        """A sentence for each DAG that neither side may be running, or that Airflow must not."""
        problems = ((d, takeover.problem(d)) for d, takeover in self._takeovers.items())
        stopped = [f"{dag_id}: {problem}" for dag_id, problem in problems if problem]
        unfinished = (
            "Airflow may hold queued records of our runs. Unpause it there only by a return."
        )
        return [*stopped, *(f"{dag_id}: {unfinished}" for dag_id in sorted(self.recording))]


class Patience:
    """Waits for runs to end, says so now and then, and gives up after `seconds`."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._began_at: float | None = None
        self._first_open: dict[str, set[str]] = {}
        self._told_at: dict[str, float] = {}

    def wait(self, busy: Mapping[str, str]) -> None:
        """Let a moment pass. `busy` says, by DAG, what is waited for."""
        self._began_at = self._began_at or time.monotonic()
        for dag_id, what in busy.items():
            if self._seconds is not None and time.monotonic() >= self._began_at + self._seconds:
                raise Conflict(f"After {self._seconds:g} s, {dag_id} still has {what}.")
            if time.monotonic() > self._told_at.get(dag_id, -_REMINDER_SECONDS) + _REMINDER_SECONDS:
                self._told_at[dag_id] = time.monotonic()
                console.say(f"Waiting, as {dag_id} has {what}.")
        time.sleep(_POLL_SECONDS)

    def finds_no_gap(self, dag_id: str, open_runs: Collection[str]) -> bool:
        """Take in a DAG's open runs. True once they have all given way to others, with no gap."""
        if not open_runs:
            self._first_open.pop(dag_id, None)
            return False
        return self._first_open.setdefault(dag_id, set(open_runs)).isdisjoint(open_runs)

    def in_turn(
        self, groups: Sequence[ties.Group], busy: Callable[[Sequence[str]], dict[str, str]]
    ) -> Iterator[ties.Group]:
        """Yield each group when it can begin to stop, so that a long run holds up no other."""
        left = list(groups)
        while left:
            waited_for: dict[str, str] = {}
            for group in list(left):
                if found := busy(group[0]):
                    waited_for |= found
                else:
                    left.remove(group)
                    yield group
            if left:
                self.wait(waited_for)


@contextmanager
def progress_bar(
    label: str, total: int, *, is_shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """Show how many runs are done. It gives the function that counts more."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    output = Console(stderr=True, highlight=False)
    with Progress(
        *columns,
        TextColumn("runs"),
        TimeRemainingColumn(),
        console=output,
        disable=not (is_shown and total),
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, min(count, bar.tasks[0].remaining or 0))


@contextmanager
def threads() -> Iterator[ThreadPoolExecutor]:
    """Threads for requests to Airflow. After an error, nothing more is begun or waited for."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
