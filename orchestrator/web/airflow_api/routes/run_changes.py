"""Changing whole runs: their state and note, clearing and deleting them."""

from collections.abc import Iterator, Set
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from orchestrator.core import limits
from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.listing import Window
from orchestrator.core.run_commands.commands import Clear, Selection, SetRunState
from orchestrator.core.states import RunState
from orchestrator.services.dags import deleting
from orchestrator.services.runs import run_search
from orchestrator.services.runs.run_search import RunEntry
from orchestrator.services.tasks import notes, task_changes
from orchestrator.services.tasks.task_changes import Changed, Scope
from orchestrator.web.airflow_api import bulk
from orchestrator.web.airflow_api.answers import Invalid, Json, NotInBulk, Problem
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import collection
from orchestrator.web.airflow_api.parameters import ALL, Moment, Parameters, checked_mask
from orchestrator.web.airflow_api.routes.runs import NO_PARTITIONS, RUN, RUNS
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.airflow_api.views.instances import instance_view, reference_view
from orchestrator.web.airflow_api.views.runs import run_view
from orchestrator.web.json_bodies import Body

routes = Routes()

Note = Annotated[str, Field(max_length=limits.NOTE_CHARS)]
_State = Literal["queued", "success", "failed"]


class NewState(Body):
    state: _State


class NewNote(Body):
    note: Note | None


class RunPatch(Body):
    state: _State | None = None
    note: Note | None = None


class NamedRun(RunPatch):
    dag_run_id: str
    dag_id: str | None = None


def _patch(call: Call, dag_id: str, run_id: str, patch: RunPatch, fields: Set[str]) -> RunEntry:
    run_search.get(call.cluster, call.caller, dag_id, run_id)
    if "note" in fields:
        notes.set_note(call.cluster, call.caller, dag_id, run_id, patch.note)
    if "state" not in fields or patch.state is None:
        return run_search.get(call.cluster, call.caller, dag_id, run_id)
    command = SetRunState(RunState(patch.state), all_tasks=call.v1 and patch.state == "success")
    return task_changes.set_run_state(call.cluster, call.caller, dag_id, run_id, command)


@routes.patch(RUN, V1)
def set_state(call: Call, dag_id: str, run_id: str) -> Json:
    patch = RunPatch(state=call.body(NewState).state)
    return run_view(V1, _patch(call, dag_id, run_id, patch, {"state"}))


@routes.patch(RUN + "/setNote", V1)
def set_note(call: Call, dag_id: str, run_id: str) -> Json:
    patch = RunPatch(note=call.body(NewNote).note)
    return run_view(V1, _patch(call, dag_id, run_id, patch, {"note"}))


@routes.patch(RUN, V2)
def patch_run(call: Call, query: Parameters, dag_id: str, run_id: str) -> Json:
    with query:
        mask = query.update_mask("state", "note")
    patch = call.body(RunPatch)
    fields = patch.model_fields_set & (mask or patch.model_fields_set)
    return run_view(V2, _patch(call, dag_id, run_id, patch, fields))


@routes.delete(RUN, status=204)
def delete_run(call: Call, dag_id: str, run_id: str) -> None:
    deleting.delete_run(call.cluster, call.caller, dag_id, run_id, stop_it=call.v1)


class ClearV1(Body):
    dry_run: bool = True


class ClearV2(ClearV1):
    only_failed: bool = False
    only_new: bool = False
    run_on_latest_version: bool | None = None
    note: Note | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.only_failed and self.only_new:
            raise ValueError("give only_failed or only_new, not both")
        return self


class ClearMany(ClearV2):
    dag_runs: list[NamedRun] = Field(default_factory=list, max_length=limits.CHANGED_RUNS)
    partition_key: str | None = None
    partition_date_start: Moment | None = None
    partition_date_end: Moment | None = None


def _clear(call: Call, dag_id: str, run_id: str, how: ClearV2, *, dry_run: bool) -> Changed:
    command = Clear(Selection(() if how.only_new else None, only_failed=how.only_failed))
    latest, scope = how.only_new or bool(how.run_on_latest_version), Scope(dag_id, run_id)
    if how.note is not None and not dry_run:
        _patch(call, dag_id, run_id, RunPatch(note=how.note), {"note"})
    return task_changes.clear(
        call.cluster, call.caller, scope, command, latest=latest, dry_run=dry_run
    )


def _preview(changes: list[Changed]) -> Json:
    views = [instance_view(V2, entry) for each in changes for entry in each.instances]
    views += [
        {"task_id": t, "task_display_name": t} for each in changes for t in sorted(each.added)
    ]
    return {"task_instances": views, "total_entries": len(views)}


@routes.post(RUN + "/clear")
def clear_run(call: Call, dag_id: str, run_id: str) -> Json:
    how = ClearV2(dry_run=call.body(ClearV1).dry_run) if call.v1 else call.body(ClearV2)
    changed = _clear(call, dag_id, run_id, how, dry_run=how.dry_run)
    if not how.dry_run:
        return run_view(call.version, changed.runs[0])
    if call.v1:
        return {"task_instances": list(map(reference_view, changed.instances))}
    return _preview([changed])


def _key_of(dag_id: str, run: NamedRun | str) -> tuple[str, str]:
    own, run_id = (dag_id, run) if isinstance(run, str) else (run.dag_id or dag_id, run.dag_run_id)
    if own == ALL:
        raise BadInput(f"With ~ in the address, the run {run_id[:250]!r} needs its `dag_id`.")
    return own, run_id


@routes.post("/dags/{dag_id}/clearDagRuns", V2)
def clear_runs(call: Call, dag_id: str) -> Json:
    how = call.body(ClearMany)
    if how.partition_key or how.partition_date_start or how.partition_date_end:
        raise BadInput(f"Name the runs in `dag_runs`: {NO_PARTITIONS}")
    if not how.dag_runs:
        raise Invalid(Problem(("body", "dag_runs"), "Name at least one run.", "missing"))
    if any(run.state or run.note for run in how.dag_runs):
        raise BadInput("A clear cannot give one run a `state` or a `note` of its own.")
    keys = dict.fromkeys(_key_of(dag_id, run) for run in how.dag_runs)
    if dag_id != ALL and any(own != dag_id for own, _ in keys):
        raise BadInput(
            f"Every run must be one of {dag_id!r}. For several DAGs, put ~ in its place."
        )
    previews = [_clear(call, *key, how, dry_run=True) for key in keys]  # any refusal comes first
    if how.dry_run:
        return _preview(previews)
    views = [run_view(V2, _clear(call, *key, how, dry_run=False).runs[0]) for key in keys]
    return collection(call, "dag_runs", views, Window(views, len(views)))


@routes.patch(RUNS, V2)
def change_in_bulk(call: Call, dag_id: str) -> Json:
    def act(
        action: bulk.Create[NamedRun] | bulk.Update[NamedRun] | bulk.Delete[NamedRun],
    ) -> Iterator[str]:
        if isinstance(action, bulk.Create):
            raise NotInBulk("Runs are not made in bulk. Trigger each with POST …/dagRuns.")
        given_mask = action.update_mask if isinstance(action, bulk.Update) else None
        mask, found = checked_mask(given_mask or (), RunPatch.model_fields), {}
        for run in action.entities:
            try:
                key = _key_of(dag_id, run)
                run_search.get(call.cluster, call.caller, *key)
                found[key] = run
            except NotFound:
                if action.expect is Expect.EXISTING:
                    raise
        for key, run in found.items():
            if isinstance(action, bulk.Update) and isinstance(run, NamedRun):
                given = {name for name in ("state", "note") if getattr(run, name) is not None}
                _patch(call, *key, run, mask & run.model_fields_set if mask else given)
            else:
                deleting.delete_run(call.cluster, call.caller, *key, stop_it=False)
            yield ".".join(key)

    return bulk.perform(call.body(bulk.Bulk[NamedRun]), act)


routes.unsupported(
    f"Use clearDagRuns: {NO_PARTITIONS}", "POST /dags/{dag_id}/clearPartitions", only=V2
)
