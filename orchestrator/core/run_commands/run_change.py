"""Applies a command to a run in memory. A preview reads the result; the coordinator stores it."""

from collections.abc import Container, Iterable
from copy import copy
from dataclasses import replace
from datetime import datetime

from orchestrator.core.errors import Conflict
from orchestrator.core.records import RunInfo
from orchestrator.core.run_commands import consequences, rules, teardowns
from orchestrator.core.run_commands.commands import Effects, Mark, Selection, SetRunState
from orchestrator.core.runs.instance import Instance, instance_name
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import (
    FINAL_STATES,
    IN_FLIGHT_STATES,
    OPEN_RUN_STATES,
    RunState,
    TaskState,
)
from orchestrator.core.wording import listed

_NOT_STARTED = (TaskState.PENDING, TaskState.SCHEDULED, TaskState.QUEUED)
_NOT_UNDER_WAY = (*_NOT_STARTED, TaskState.UP_FOR_RETRY)


class RunChange:
    """One change to one run. Its public attributes say what there is to store."""

    def __init__(
        self,
        run: RunInfo,
        graph: Graph,
        stored: list[Instance],
        cancelled_by: str | None,
        now: datetime,
    ) -> None:
        self.run, self.graph, self._now = run, graph, now
        self._instances = stored or rules.placeholders(graph.spec.tasks)  # if it has not started
        self._is_moved = False
        # What to store
        self.changed = dict.fromkeys(i for i in self._instances if not i.id)
        self.stopped: dict[int, str] = {}  # the tries in progress, each with the reason
        self.unqueued: list[int] = []  # whose messages no longer count
        self.stale_xcoms: list[int] = []
        self.marked: list[Instance] = []
        self.is_revised = False  # results that were final are no longer so
        self.state: RunState | None = None
        self.reason: str | None = None
        self.needs_no_turn = False  # it is queued, but has only to be given its final state
        self.cancelled_by = cancelled_by
        # What to tell
        self._chosen: dict[Instance, None] = {}
        self._resumed: set[Instance] = set()
        self._added: list[Instance] = []
        self._removed: list[Instance] = []
        self._released: list[Instance] = []
        self._teardowns: list[Instance] = []
        self._consequences: tuple[str, ...] = ()

    @property
    def selected(self) -> list[Instance]:
        """The instances that it clears, marks or fails, but for those that only go on with them."""
        return [instance for instance in self._chosen if instance not in self._resumed]

    def effects(self) -> Effects:
        """Return what the change does, for the person who asked for it."""
        return Effects(
            tasks=_names(self._chosen),
            added=_names(self._added),
            removed=_names(self._removed),
            released=_names(self._released),
            teardowns=_names(self._teardowns),
            consequences=self._consequences,
        )

    def restarted_tasks(self) -> set[str]:
        """Return what the change chose, and what lies below that.

        These are task ids, or the names of instances where it chose only some map indexes.
        """
        tasks = self.graph.tasks
        chosen = {instance.task_id for instance in self._chosen} & tasks.keys()
        passed_over = (i for i in self._instances if i.task_id in chosen and i not in self._chosen)
        in_part = {
            tasks[i.task_id].mapped_by for i in passed_over if i.state is not TaskState.REMOVED
        }
        going = chosen | self.graph.descendants(chosen)
        indexes = {instance.map_index for instance in self._chosen}
        narrow = {task_id for task_id in going if tasks[task_id].mapped_by in in_part - {None}}
        return (going - narrow) | {instance_name(t, index) for t in narrow for index in indexes}

    def clear(
        self, selection: Selection, actor: str, newer: Graph | None = None, *, reopens: bool = True
    ) -> list[Instance]:
        """Clear the selection, and return what was cleared. With `newer`, move to that code."""
        resumed = self._fit_to_code()
        chosen = rules.to_clear(newer or self.graph, self._instances, selection)
        if newer:
            chosen += self._move_to(newer, actor)
        if chosen or newer:
            resumed = [instance for instance in resumed if instance.state is TaskState.PENDING]
            self._resumed = self._resumed.union(resumed).difference(chosen, self.selected)
            chosen = list(dict.fromkeys(chosen + resumed))
            self._reset(chosen, f"cleared by {actor}")
            self._revise(chosen, reopens=reopens)
        return chosen

    def mark(self, mark: Mark, actor: str) -> None:
        """Set the selection to the marked state, and reconsider what lies below it."""
        reason = f"marked {mark.state} by {actor}"
        resumed = self._fit_to_code()
        chosen = rules.select(self.graph, self._instances, mark.selection)
        if mark.selection.name is None:
            spared = teardowns.with_their_setups(self.graph, self._instances)
            chosen = [instance for instance in chosen if instance not in spared]
        if not (chosen := [instance for instance in chosen if instance.state is not mark.state]):
            return
        if not mark.as_airflow:
            self._reset(rules.to_reconsider(self.graph, self._instances, chosen), reason)
        for instance in self._interrupt(chosen, reason):
            rules.force(instance, mark.state, reason, self._now)
        again = (
            rules.failed_below(self.graph, self._instances, mark.selection)
            if mark.as_airflow
            else []
        )
        self._reset(again, reason)
        self._revise(chosen, reopens=bool(again) or not mark.as_airflow)
        self.marked = [instance for instance in chosen if instance.state is mark.state]
        machine, judged = self._try_out()
        self._released = self._going_on(chosen, resumed, judged)
        if not mark.as_airflow:
            self._consequences = tuple(
                consequences.of_mark(self.graph, chosen, judged, self._released, machine.result())
            )
        if RunState.QUEUED in (self.state, self.run.state):
            self.needs_no_turn = self._try_out(pause_exemptions=())[0].result() is not None

    def set_state(self, command: SetRunState, actor: str) -> None:
        """Set the state of the run itself."""
        self.is_revised, is_open = True, self.run.state in OPEN_RUN_STATES
        if command.state in OPEN_RUN_STATES:
            if not is_open:
                self._fit_to_code()
                self.state, self.cancelled_by = RunState.QUEUED, None
            return
        state, reason = TaskState(command.state), f"marked {command.state} by {actor}"
        self._teardowns = teardowns.owed(self.graph, self._instances) if is_open else []
        spared, tasks = set(self._teardowns), self.graph.tasks
        for instance in rules.select(self.graph, self._instances, Selection()):
            is_wanted = command.all_tasks and not tasks[instance.task_id].is_teardown
            has_ended = instance.state is state if is_wanted else instance.state in FINAL_STATES
            if not (has_ended or instance in spared):
                takes_it = is_wanted or instance.state not in _NOT_UNDER_WAY
                self._interrupt([instance], reason)
                rules.force(instance, state if takes_it else TaskState.SKIPPED, reason, self._now)
                self._chosen[instance] = None
        self.marked = list(self._chosen)
        # Or its teardowns alone would decide how it ends.
        self.cancelled_by = actor if command.state is RunState.FAILED else None
        if not spared and command.state is not self.run.state:
            self.state, self.reason = command.state, reason

    def cancel(self, actor: str, *, once: bool = False) -> None:
        """Fail what has not ended, except for the teardowns that the run owes.

        The run stays open for its teardowns, unless it has been cancelled before.
        """
        if once and (self.cancelled_by or self.run.state is RunState.FAILED):
            return
        if self.run.state not in OPEN_RUN_STATES:
            raise Conflict(f"The run has already ended: {self.run.state}.")
        reason = f"cancelled by {actor}"
        if self.cancelled_by is None:
            self._teardowns = teardowns.owed(self.graph, self._instances)
        spared = set(self._teardowns)
        chosen = [i for i in rules.unfinished(self._instances) if i not in spared]
        for instance in self._interrupt(chosen, reason):
            rules.force(instance, TaskState.FAILED, reason, self._now)
        self._chosen, self.cancelled_by = dict.fromkeys(chosen), actor
        if not spared:
            self.state, self.reason = RunState.FAILED, reason

    def time_out(self, reason: str) -> None:
        """Fail the run, and skip what has not ended.

        As in Airflow it spares no teardown, so the run says which were still owed.
        """
        left = _names(teardowns.owed(self.graph, self._instances))
        for instance in self._interrupt(rules.unfinished(self._instances), reason):
            rules.abandon(instance, reason, self._now)
        self.state = RunState.FAILED
        self.reason = f"{reason}, before the teardown {listed(left)} ended" if left else reason

    def fail_fast(self, failed_task: str) -> None:
        """Stop all other tasks but the teardowns, after one has failed."""
        reason = f"{failed_task} failed, and the DAG has fail_fast"
        for instance in self._interrupt(rules.cut_short(self.graph, self._instances), reason):
            if instance.state is TaskState.RUNNING or instance.is_suspended_between_pokes:
                rules.force(instance, TaskState.FAILED, reason, self._now)
            else:
                rules.abandon(instance, reason, self._now)

    def split_off_idle(self, size: int) -> list["RunChange"]:
        """Move most of what a large change does to instances into parts of this size.

        It keeps the change to the run itself, the instances that have a process, and up to `size`
        others, first those that a trigger or a person may wake.
        """
        idle = [instance for instance in self.changed if not instance.held]
        idle.sort(key=lambda instance: instance.id in self.stopped)
        moved, kept = idle[:-size], idle[-size:]  # so new instances are stored in their order
        stale, marked = set(self.stale_xcoms), set(self.marked)

        def narrow(change: RunChange, instances: list[Instance]) -> RunChange:
            ids = [instance.id for instance in instances]
            change.changed = dict.fromkeys(instances)
            change.stopped = {key: self.stopped[key] for key in ids if key in self.stopped}
            change.stale_xcoms = [key for key in ids if key in stale]
            change.marked = [instance for instance in instances if instance in marked]
            return change

        parts = [narrow(copy(self), moved[at : at + size]) for at in range(0, len(moved), size)]
        for part in parts:
            part.state = None
        narrow(self, [instance for instance in self.changed if instance.held] + kept)
        return parts

    def _fit_to_code(self) -> list[Instance]:
        """Prepare an ended run that Airflow made for going on, and return what it has yet to run.

        It may lack tasks of its code, have others, and have some that wait for nothing any more.
        """
        if self.run.state in OPEN_RUN_STATES:
            return []
        graph, unfinished = self.graph, rules.unfinished(self._instances)
        for instance in rules.obsolete(graph, self._instances):
            is_history = instance.task_id not in graph.tasks and instance.state in FINAL_STATES
            if not is_history and instance.state is not TaskState.REMOVED:
                rules.force(instance, TaskState.REMOVED, "the code has no such task", self._now)
                self.changed[instance] = None
                self.stale_xcoms += [instance.id] if instance.task_id in graph.tasks else []
        new = rules.placeholders(rules.missing(graph, self._instances))
        resumed = rules.unfinished(unfinished) + rules.revived(graph, self._instances) + new
        self._instances += new
        self._reset(resumed, "its run had ended")
        return resumed

    def _move_to(self, newer: Graph, actor: str) -> list[Instance]:
        """Move the run to newer code, and return the instances that it gains."""
        self.graph, self._is_moved = newer, True
        obsolete = rules.obsolete(newer, self._instances)
        self._removed = [i for i in obsolete if i.state is not TaskState.REMOVED]
        for instance in self._interrupt(obsolete, f"{actor} moved the run to newer code"):
            rules.force(instance, TaskState.REMOVED, "the newer code has no such task", self._now)
        # Or a task that is no longer mapped would still be read as a list.
        self.stale_xcoms += [i.id for i in obsolete if i.task_id in newer.tasks]
        new = rules.placeholders(rules.missing(newer, self._instances))
        self._added = rules.revived(newer, self._instances) + new
        self._instances += new
        return self._added

    def _reset(self, chosen: list[Instance], reason: str) -> None:
        self.stale_xcoms += [instance.id for instance in chosen if instance.tries]
        for instance in self._interrupt(chosen, reason):
            rules.reset(instance, self.graph)

    def _interrupt(self, chosen: list[Instance], reason: str) -> list[Instance]:
        """Note which attempts and messages end with these instances, and return them.

        Call it before changing them. Workers kill what has lost its token.
        """
        for instance in chosen:
            self.changed[instance] = None
            if instance.held or instance.reschedules:
                self.stopped[instance.id] = reason
            if instance.state in IN_FLIGHT_STATES:
                self.unqueued.append(instance.id)
        return chosen

    def _revise(self, chosen: list[Instance], *, reopens: bool) -> None:
        """Reopen the run if need be, and withdraw what was ready below the chosen instances."""
        self._chosen |= dict.fromkeys(chosen)
        self.is_revised = True
        for instance in rules.withdraw(
            self.graph, self._instances, chosen, new_code=self._is_moved
        ):
            self.changed[instance] = None
            self.unqueued.append(instance.id)
        is_open = self.run.state in OPEN_RUN_STATES
        if not (is_open or reopens):
            return
        if not is_open:
            self.state = RunState.QUEUED
        # A cancel stands while only teardowns are left to do.
        at_issue = rules.unfinished(self._instances) + ([] if is_open else chosen)
        if not all(self.graph.tasks[instance.task_id].is_teardown for instance in at_issue):
            self.cancelled_by = None

    def _going_on(
        self, marked: list[Instance], resumed: list[Instance], copies: dict[Instance, Instance]
    ) -> list[Instance]:
        """Return what has yet to start, below the marks or resumed, and is not ruled out."""
        tasks = self.graph.descendants({instance.task_id for instance in marked})
        tasks = tasks | {instance.task_id for instance in resumed}
        return [
            instance
            for instance, judged in copies.items()
            if instance.task_id in tasks and instance.state in _NOT_STARTED
            if judged.state not in FINAL_STATES or judged.state is TaskState.SUCCESS
        ]

    def _try_out(
        self, pause_exemptions: Container[str] | None = None
    ) -> tuple[RunMachine, dict[Instance, Instance]]:
        """Decide what follows from the change, on a copy of each instance."""
        copies = {instance: replace(instance) for instance in self._instances}
        machine = RunMachine(
            self.graph,
            self.run.logical_date,
            self.run.run_type,
            copies.values(),
            pause_exemptions=pause_exemptions,
            cancelled=self.cancelled_by is not None,
        )
        return machine, copies


def _names(instances: Iterable[Instance]) -> tuple[str, ...]:
    return tuple(instance.name for instance in instances)
