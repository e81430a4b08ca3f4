"""Working out what a command does to the stored runs, for its preview and for the coordinator."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Principal
from orchestrator.core.run_commands import external_task_markers
from orchestrator.core.run_commands.commands import (
    Cancel,
    Clear,
    Effects,
    LinkedRun,
    Mark,
    RunCommand,
    SetRunState,
)
from orchestrator.core.run_commands.run_change import RunChange
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import ExternalMarker
from orchestrator.core.spec.rights import Right
from orchestrator.core.wording import listed
from orchestrator.protocol.questions import FindRuns
from orchestrator.store.bundles import dag_versions, dags
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.runs import instances, runs

STALE = "The run has changed since the preview, so nothing was done. Look at it again."


class Planned(NamedTuple):
    """A run, and the change that a command makes to it."""

    run: runs.Run
    change: RunChange


class Plan:
    """What one command does to its run, and to the runs that `ExternalTaskMarker`s lead to.

    It writes nothing. `before_reading` is called with each run that it is about to read.
    """

    def __init__(
        self,
        db: sa.Connection,
        graphs: GraphCache,
        pk: int,
        now: datetime,
        before_reading: Callable[[int], None] = lambda pk: None,
    ) -> None:
        self._db, self._graphs, self._now, self._before_reading = db, graphs, now, before_reading
        self._planned: dict[int, Planned] = {}
        self._unfollowed: list[str] = []
        self._asker: Principal | None = None  # of a clear, if their rights limit it
        self.size = 0  # how many instances it has read
        self.own = self._read(pk)
        self.dag_version_id = self.own.run.dag_version_id  # that the run has afterwards
        self.digest = ""  # of what a person who saw the preview has agreed to

    def __iter__(self) -> Iterator[Planned]:
        """Its own run, and then those that markers lead to."""
        return (p for p in self._planned.values() if p is self.own or p.change.is_revised)

    def work_out(self, command: RunCommand, actor: str) -> Effects:
        """Return the command's effects, or refuse it if they are not those of its preview."""
        match command:
            case Clear():
                self._clear(command, actor)
            case Mark():
                self.own.change.mark(command, actor)
            case Cancel():
                self.own.change.cancel(actor, once=command.once)
            case SetRunState():
                self.own.change.set_state(command, actor)
        linked = tuple(
            LinkedRun(run.info.dag_id, run.info.run_id, change.effects().tasks)
            for run, change in self
            if run is not self.own.run
        )
        own = self.own.change.effects()
        effects = replace(own, linked=linked, unfollowed=tuple(self._unfollowed))
        # A cancel stops whatever runs by then. But a first must not turn into a second.
        agreed = self.own.run.cancelled_by if isinstance(command, Cancel) else effects
        self.digest = hashlib.sha256(msgspec.json.encode((self.dag_version_id, agreed))).hexdigest()
        if command.preview not in (None, self.digest):
            raise Conflict(STALE)
        return effects

    def _read(self, pk: int) -> Planned:
        if pk not in self._planned:
            self._before_reading(pk)
            run, stored = runs.by_pk(self._db, pk), instances.load(self._db, pk)
            graph = self._graphs.get(self._db, run.dag_version_id)
            change = RunChange(run.info, graph, stored, run.cancelled_by, self._now)
            self._planned[pk] = Planned(run, change)
            self.size += len(stored)
        return self._planned[pk]

    def _clear(self, clear: Clear, actor: str) -> None:
        self._asker = None if clear.grants is None else Principal(actor, "", clear.grants)
        newer = None
        if clear.dag_version and clear.dag_version != self.dag_version_id:
            dag_versions.hold(self._db, clear.dag_version)
            self.dag_version_id, newer = (
                clear.dag_version,
                self._graphs.get(self._db, clear.dag_version),
            )
        cleared = self.own.change.clear(clear.selection, actor, newer, reopens=clear.reopens)
        for instance, marker in _markers(self.own, cleared):
            self._follow(instance, marker, clear, actor)
        running = [i.name for _, change in self for i in change.selected if i.held]
        if running and clear.spares_running:
            raise Conflict(f"Nothing was cleared, as that would stop {listed(running)}.")

    def _follow(self, first: Instance, marker: ExternalMarker, clear: Clear, actor: str) -> None:
        """Clear what the marker names, with all below it, and so on from the markers there."""
        most, seen = marker.recursion_depth, set()
        waiting = deque([(self.own, first, marker, 1)])
        while waiting:
            source, instance, marker, depth = waiting.popleft()
            for pk, task_id in self._targets(source, instance, marker):
                if (pk, task_id) in seen:
                    continue
                seen.add((pk, task_id))
                if depth > most:
                    raise Conflict(
                        f"The marker {first.name} leads on through more runs than its "
                        f"recursion_depth of {most} allows, so nothing was cleared."
                    )
                target = self._read(pk)
                like = replace(clear.selection, map_index=None, indexed=(), upstream=False)
                below = replace(like, name=task_id, downstream=True)
                cleared = target.change.clear(below, actor, reopens=clear.reopens)
                waiting += ((target, *found, depth + 1) for found in _markers(target, cleared))

    def _targets(
        self, source: Planned, instance: Instance, marker: ExternalMarker
    ) -> Iterator[tuple[int, str]]:
        """Yield the runs and tasks that a marker names. A date that has no run yet needs none."""
        row = instances.find(self._db, source.run.pk, instance.task_id, instance.map_index)
        name = f"The marker {instance.name} of {source.run.info.dag_id}"
        try:
            rendered = json.loads(row.rendered) if row and row.rendered else {}
            dag_id, task_id, date = external_task_markers.target_of(
                marker, source.run.info, rendered
            )
        except BadInput as unknown:
            self._unfollowed.append(f"{name} is not followed: {str(unknown).rstrip('.')}.")
            return
        if not self._may_clear(dag_id):
            self._unfollowed.append(f"{name} is not followed: you may not clear runs of {dag_id}.")
            return
        for run in runs.find(self._db, FindRuns(dag_ids=(dag_id,), logical_dates=(date,))):
            if task_id in self._read(run.pk).change.graph.tasks:
                yield run.pk, task_id
            else:
                lack = f"the run {run.info.run_id} of {dag_id} has no task {task_id}"
                self._unfollowed.append(f"{name} is not followed: {lack}.")

    def _may_clear(self, dag_id: str) -> bool:
        if self._asker is None or (dag := dags.lookup(self._db, dag_id)) is None:
            return True
        return self._asker.may_on(Right.CHANGE_RUNS, dag)


def _markers(planned: Planned, cleared: list[Instance]) -> list[tuple[Instance, ExternalMarker]]:
    tasks = planned.change.graph.tasks
    return [(i, marker) for i in cleared if (marker := tasks[i.task_id].marker)]
