"""Changing task instances: clearing them, and setting their state or note."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Conflict, NotFound
from orchestrator.core.listing import Page, Range, Sort, Window
from orchestrator.core.records import UNMAPPED
from orchestrator.core.run_commands.commands import Clear, Selection
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.runs.searches import InstanceFilter, RunFilter
from orchestrator.core.states import TaskState
from orchestrator.core.wording import listed
from orchestrator.services.runs import run_search
from orchestrator.services.tasks import instance_search, notes, task_changes
from orchestrator.services.tasks.instance_search import InstanceEntry
from orchestrator.services.tasks.task_changes import Scope
from orchestrator.web.airflow_api import bulk
from orchestrator.web.airflow_api.answers import Json, NotInBulk
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import collection
from orchestrator.web.airflow_api.parameters import (
    ALL,
    AwareMoment,
    Integer,
    Parameters,
    checked_mask,
)
from orchestrator.web.airflow_api.routes.instances import (
    INSTANCES,
    MAPPED,
    TASK,
    code_of,
    group_members,
)
from orchestrator.web.airflow_api.routes.run_changes import NewNote, Note
from orchestrator.web.airflow_api.routes.runs import RUN
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.airflow_api.views.instances import instance_view, reference_view
from orchestrator.web.json_bodies import Body

routes = Routes()

_GROUP = RUN + "/taskGroupInstances/{group_id}"
_NO_DELETING = "A task instance is deleted only with its run. Clear it, or set its state."


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


_State = Annotated[Literal["success", "failed", "skipped"], BeforeValidator(_lower)]


def _answer(call: Call, entries: Sequence[InstanceEntry]) -> Json:
    if call.v1:
        return {"task_instances": list(map(reference_view, entries))}
    views = (instance_view(V2, entry) for entry in entries)
    return collection(call, "task_instances", views, Window(entries, len(entries)))


def _with_note(
    call: Call, entries: Sequence[InstanceEntry], note: str | None
) -> list[InstanceEntry]:
    by_run = defaultdict(list)
    for record in (entry.record for entry in entries):
        by_run[record.dag_id, record.run_id].append((record.task_id, record.map_index))
    for run, tasks in by_run.items():
        notes.set_notes(call.cluster, call.caller, *run, note, tasks)
    return [entry._replace(record=entry.record._replace(note=note or None)) for entry in entries]


class _Reach(Body):
    include_upstream: bool = False
    include_downstream: bool = False
    include_future: bool = False
    include_past: bool = False

    def scope(self, dag_id: str, run_id: str | None) -> Scope:
        return Scope(dag_id, run_id, self.include_past, self.include_future)

    def selection(self, name: str | tuple[str, ...] | None, **more: Any) -> Selection:
        above, below = self.include_upstream, self.include_downstream
        return Selection(name, upstream=above, downstream=below, **more)


class _Clear(_Reach):
    dry_run: bool = True
    dag_run_id: str | None = None
    start_date: AwareMoment | None = None
    end_date: AwareMoment | None = None
    only_failed: bool = True
    only_running: bool = False
    task_ids: Annotated[list[str | tuple[str, Integer]], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.only_failed and self.only_running:
            raise ValueError("with only_running, set only_failed to false")
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise ValueError("end_date is before start_date")
        if self.dag_run_id and (self.start_date or self.end_date):
            raise ValueError("give dag_run_id or dates, not both")
        return self


class ClearV1(_Clear):
    reset_dag_runs: bool = False
    # There are no sub-DAGs here, so either value of these two is honoured.
    include_subdags: bool = False
    include_parentdag: bool = False


class ClearV2(_Clear):
    reset_dag_runs: bool = True
    run_on_latest_version: bool | None = None
    prevent_running_task: bool = False
    note: Note | None = None


@routes.post("/dags/{dag_id}/clearTaskInstances")
def clear_instances(call: Call, dag_id: str) -> Json:
    body = call.body(ClearV1) if call.v1 else call.body(ClearV2)
    new = body if isinstance(body, ClearV2) else ClearV2()
    scope = body.scope(dag_id, body.dag_run_id)._replace(
        dates=Range(gte=body.start_date, lte=body.end_date)
    )
    if scope.run_id is not None and (scope.past or scope.future):
        info = run_search.get(call.cluster, call.caller, dag_id, scope.run_id).run.info
        if info.logical_date is None:
            raise BadInput("The run has no logical date, so it has no past or future to include.")
    named = body.task_ids
    selection = body.selection(
        None if named is None else tuple(each for each in named if isinstance(each, str)),
        indexed=tuple(each for each in named or () if not isinstance(each, str)),
        only_failed=body.only_failed,
        only_running=body.only_running,
    )
    spares_running = new.prevent_running_task and not body.dry_run
    command = Clear(selection, reopens=body.reset_dag_runs, spares_running=spares_running)
    latest = bool(new.run_on_latest_version)
    entries = task_changes.clear(
        call.cluster, call.caller, scope, command, latest=latest, dry_run=body.dry_run
    ).instances
    if new.note is not None and not body.dry_run:
        entries = _with_note(call, entries, new.note)
    return _answer(call, entries)


def _mark(
    call: Call, scope: Scope, selection: Selection, state: str, *, dry_run: bool
) -> list[InstanceEntry]:
    return task_changes.mark(
        call.cluster, call.caller, scope, selection, TaskState(state), dry_run=dry_run
    ).instances


def _instances_of(
    call: Call, dag_id: str, run_id: str, task_ids: tuple[str, ...], map_index: int | None
) -> Sequence[InstanceEntry]:
    """Find the instances of some tasks, of which there must be one."""
    run_search.get(call.cluster, call.caller, dag_id, run_id)
    indexes = () if map_index is None else (map_index,)
    wanted = InstanceFilter(
        RunFilter((dag_id,), (run_id,), nothing=not task_ids), task_ids, indexes
    )
    order = (Sort("task_id"),)
    if found := instance_search.search(call.cluster, call.caller, wanted, order, Page()).items:
        return found
    if len(task_ids) == 1:  # which says what is wrong with the name
        index = UNMAPPED if map_index is None else map_index
        instance_search.get(call.cluster, call.caller, dag_id, run_id, task_ids[0], index)
    raise NotFound("The run has no such task instance.")


class StateOfOne(Body):
    dry_run: bool = True
    new_state: _State


class StateOfMany(StateOfOne, _Reach):
    task_id: str
    dag_run_id: str | None = None
    execution_date: AwareMoment | None = None


@routes.post("/dags/{dag_id}/updateTaskInstancesState", V1)
def set_states(call: Call, dag_id: str) -> Json:
    body = call.body(StateOfMany)
    if ((run_id := body.dag_run_id) is None) == (body.execution_date is None):
        raise BadInput("Give either `dag_run_id` or `execution_date`.")
    if run_id is None:
        code_of(call, dag_id, ALL)
        date = Range(gte=body.execution_date, lte=body.execution_date)
        wanted = RunFilter((dag_id,), logical_date=date)
        found = run_search.search(call.cluster, call.caller, wanted, (), Page(1))
        if found.total != 1:
            raise (Conflict if found.total else NotFound)(
                f"DAG {dag_id!r} has {found.total or 'no'} runs for that date. Give `dag_run_id`."
            )
        run_id = found.items[0].run.info.run_id
    _instances_of(call, dag_id, run_id, (body.task_id,), None)
    scope, selection = body.scope(dag_id, run_id), body.selection(body.task_id)
    return _answer(call, _mark(call, scope, selection, body.new_state, dry_run=body.dry_run))


@routes.patch(TASK, V1)
@routes.patch(MAPPED, V1)
def set_state(
    call: Call, dag_id: str, run_id: str, task_id: str, map_index: int = UNMAPPED
) -> Json:
    body = call.body(StateOfOne)
    entry = instance_search.get(call.cluster, call.caller, dag_id, run_id, task_id, map_index)
    selection = Selection((), indexed=((task_id, map_index),))
    _mark(call, Scope(dag_id, run_id), selection, body.new_state, dry_run=body.dry_run)
    return reference_view(entry)


@routes.patch(TASK + "/setNote", V1)
@routes.patch(MAPPED + "/setNote", V1)
def set_note(call: Call, dag_id: str, run_id: str, task_id: str, map_index: int = UNMAPPED) -> Json:
    note = call.body(NewNote).note
    entry = instance_search.get(call.cluster, call.caller, dag_id, run_id, task_id, map_index)
    return instance_view(V1, _with_note(call, [entry], note)[0])


class Patch(_Reach):
    new_state: _State | None = None
    note: Note | None = None


class NamedPatch(Patch):
    task_id: str
    map_index: Integer | None = None
    dag_id: str | None = None
    dag_run_id: str | None = None


def _patch(
    call: Call,
    own: Sequence[InstanceEntry],
    map_index: int | None,
    patch: Patch,
    mask: Set[str],
    *,
    dry_run: bool,
) -> tuple[Sequence[InstanceEntry], Sequence[InstanceEntry] | None]:
    """Change instances of one run. Returns them, and all that a new state has reached."""
    fields = patch.model_fields_set & (mask or patch.model_fields_set)
    first, marked = own[0].record, None
    if "new_state" in fields and patch.new_state:
        scope = patch.scope(first.dag_id, first.run_id)
        if map_index is None:
            selection = patch.selection(tuple(dict.fromkeys(each.record.task_id for each in own)))
        else:
            selection = patch.selection((), indexed=((first.task_id, map_index),))
        marked = _mark(call, scope, selection, patch.new_state, dry_run=dry_run)
        if not (marked or dry_run):
            names = listed([instance_name(*_key_of(each)[1:]) for each in own])
            raise Conflict(
                f"In {first.dag_id}/{first.run_id}, {names} is already {patch.new_state}."
            )
    if dry_run:
        return own, marked
    by_key = {_key_of(each): each for each in marked or ()}
    own = [by_key.get(_key_of(each), each) for each in own]
    if "note" in fields and (mask or patch.note is not None):
        own = _with_note(call, own, patch.note)
    by_key = {_key_of(each): each for each in own}
    return own, marked and [by_key.get(_key_of(each), each) for each in marked]


def _key_of(entry: InstanceEntry) -> tuple[int, str, int]:
    return entry.record.run_pk, entry.record.task_id, entry.record.map_index


@routes.patch(TASK, V2)
@routes.patch(MAPPED, V2)
def patch_task(call: Call, query: Parameters, map_index: int | None = None, **task: str) -> Json:
    return _answer(call, _patch_task(call, query, map_index, dry_run=False, **task)[0])


@routes.patch(TASK + "/dry_run", V2)
@routes.patch(MAPPED + "/dry_run", V2)
def try_task(call: Call, query: Parameters, map_index: int | None = None, **task: str) -> Json:
    own, marked = _patch_task(call, query, map_index, dry_run=True, **task)
    return _answer(call, own if marked is None else marked)


def _patch_task(
    call: Call,
    query: Parameters,
    map_index: int | None,
    *,
    dry_run: bool,
    dag_id: str,
    run_id: str,
    task_id: str,
) -> tuple[Sequence[InstanceEntry], Sequence[InstanceEntry] | None]:
    with query:
        mask = query.update_mask(*Patch.model_fields)
        index = query.one("map_index", int) if map_index is None else map_index
    patch, own = call.body(Patch), _instances_of(call, dag_id, run_id, (task_id,), index)
    return _patch(call, own, index, patch, mask, dry_run=dry_run)


@routes.patch(_GROUP, V2)
def patch_group(
    call: Call, query: Parameters, dag_id: str, run_id: str, group_id: str, *, dry_run: bool = False
) -> Json:
    with query:
        mask = query.update_mask(*Patch.model_fields)
    patch, members = call.body(Patch), group_members(code_of(call, dag_id, run_id), group_id)
    found = _instances_of(call, dag_id, run_id, members, None)
    own, marked = _patch(call, found, None, patch, mask, dry_run=dry_run)
    return _answer(call, own if marked is None else marked)


@routes.patch(_GROUP + "/dry_run", V2)
def try_group(call: Call, query: Parameters, **group: str) -> Json:
    return patch_group(call, query, dry_run=True, **group)


@routes.patch(INSTANCES, V2)
def change_in_bulk(call: Call, dag_id: str, run_id: str) -> Json:
    def act(
        action: bulk.Create[NamedPatch] | bulk.Update[NamedPatch] | bulk.Delete[NamedPatch],
    ) -> Iterator[str]:
        if isinstance(action, bulk.Create):
            raise NotInBulk("Task instances are made only with their run.")
        if isinstance(action, bulk.Delete):
            raise NotInBulk(_NO_DELETING)
        mask, found = checked_mask(action.update_mask or (), Patch.model_fields), []
        for each in action.entities:
            run = each.dag_id or dag_id, each.dag_run_id or run_id
            if ALL in run:
                raise BadInput("With ~ in the address, each needs its `dag_id` and `dag_run_id`.")
            try:
                found.append((each, _instances_of(call, *run, (each.task_id,), each.map_index)))
            except NotFound:
                if action.expect is Expect.EXISTING:
                    raise
        for each, own in found:
            _patch(call, own, each.map_index, each, mask, dry_run=False)
            for record in (entry.record for entry in own):
                yield f"{record.dag_id}.{record.run_id}.{record.task_id}[{record.map_index}]"

    return bulk.perform(call.body(bulk.Bulk[NamedPatch]), act)


routes.unsupported(_NO_DELETING, f"DELETE {TASK}", only=V2)
