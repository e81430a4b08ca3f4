"""Pools. A list holds those that the caller's tasks use: their team's hide the cluster's."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.listing import ordered
from orchestrator.core.spec.dag import DEFAULT_POOL
from orchestrator.core.states import TaskState
from orchestrator.services.cluster import pools
from orchestrator.services.cluster.pools import PoolChange
from orchestrator.web.airflow_api import owned
from orchestrator.web.airflow_api.answers import Duplicate, Json
from orchestrator.web.airflow_api.bulk import Bulk
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.json_bodies import Body

routes = Routes()

Slots = Annotated[int, Field(ge=-1)]

_FIELDS = ("slots", "description", "include_deferred")
_ORDER = {"id": "age", "name": "name", "pool": "name", "slots": "slots"}
_COUNTED = (TaskState.RUNNING, TaskState.QUEUED, TaskState.SCHEDULED, TaskState.DEFERRED)


class _Fields(Body):
    description: str | None = None
    include_deferred: bool | None = None


class PoolBody1(_Fields):
    name: str
    slots: Slots


class PoolBody(PoolBody1, owned.Owned):
    pass


class PoolEdit1(_Fields):
    name: str | None = None
    slots: Slots | None = None


class PoolEdit(_Fields, owned.Owned):
    name: Annotated[str | None, Field(alias="pool")] = None
    slots: Slots | None = None


def _view(call: Call, pool: pools.PoolSlots) -> Json:
    occupied = pool.by_state[TaskState.RUNNING] + pool.by_state[TaskState.QUEUED]
    return {
        "name": pool.name,
        "slots": pool.slots,
        "description": pool.description,
        "include_deferred": False,
        "occupied_slots": occupied,
        "open_slots": -1 if pool.slots == -1 else pool.slots - occupied,
        **{f"{state}_slots": pool.by_state[state] for state in _COUNTED},
        **({} if call.v1 else {"team_name": pool.team}),
    }


def _read(call: Call, name: str, team: str | None) -> Json:
    return _view(call, pools.get_with_slots(call.cluster, call.caller, name, team))


def _change(body: _Fields, mask: Collection[str] = ()) -> PoolChange:
    fields = owned.given(body, (*_FIELDS, "name", "pool"), mask)
    if fields.get("include_deferred"):
        raise BadInput("include_deferred must be false: here a deferred task never holds a slot.")
    description = fields["description"] or "" if "description" in fields else None
    return PoolChange(fields.get("slots"), description)


def _delete(call: Call, names: list[str], team: str | None, expect: Expect) -> list[str]:
    if (
        DEFAULT_POOL in names
        and not pools.get_with_slots(call.cluster, call.caller, DEFAULT_POOL, team).team
    ):
        raise BadInput(f"{DEFAULT_POOL} cannot be deleted. To lift its limit, give it -1 slots.")
    return pools.delete_many(call.cluster, call.caller, names, team, expect)


@routes.get("/pools")
def list_pools(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(_ORDER, "id")
        names, team = query.pattern("pool_name"), query.one("team", str)
    every = pools.list_with_slots(call.cluster, call.caller, team)
    found = page.of(ordered((pool for pool in every if names.matches(pool.name)), order))
    return {"pools": [_view(call, pool) for pool in found.items], "total_entries": found.total}


@routes.get("/pools/{name:path}")
def get_pool(call: Call, query: Parameters, name: str) -> Json:
    return _read(call, name, query.one("team", str))


@routes.post("/pools", V1)
@routes.post("/pools", V2, status=201)
def create_pool(call: Call, query: Parameters) -> Json:
    with query:
        body = call.body(PoolBody1 if call.v1 else PoolBody)
        team = owned.team_of(body, query.one("team", str))
    try:
        changes = {body.name: _change(body)}
        (name,) = pools.write(call.cluster, call.caller, changes, team, Expect.NEW)
    except Conflict as clash:
        raise Duplicate(str(clash)) from None
    return _read(call, name, team)


@routes.patch("/pools/{name:path}")
def edit_pool(call: Call, query: Parameters, name: str) -> Json:
    """Version 1 can also rename it."""
    with query:
        body = call.body(PoolEdit1) if call.v1 else call.body(PoolEdit)
        mask = query.update_mask(
            *_FIELDS, *(("name",) if call.v1 else ("name", "pool", "team_name"))
        )
        team = owned.team_of(body, query.one("team", str))
    new_name = body.name if body.name and (not call.v1 or not mask or "name" in mask) else name
    if new_name == name:
        pools.write(call.cluster, call.caller, {name: _change(body, mask)}, team, Expect.EXISTING)
    elif call.v1:
        new_name = new_name.strip()
        pools.rename(call.cluster, call.caller, name, new_name, _change(body, mask), team)
    else:
        raise BadInput("The name in the body is not that in the address. It cannot be changed.")
    return _read(call, new_name, team)


@routes.delete("/pools/{name:path}", status=204)
def delete_pool(call: Call, query: Parameters, name: str) -> None:
    with query:
        team = query.one("team", str)
    _delete(call, [name], team, Expect.EXISTING)


@routes.patch("/pools", V2)
def change_pools(call: Call, query: Parameters) -> Json:
    def write(
        bodies: dict[str, PoolBody], team: str | None, expect: Expect, mask: Collection[str]
    ) -> list[str]:
        changes = {name: _change(body, mask) for name, body in bodies.items()}
        return pools.write(call.cluster, call.caller, changes, team, expect)

    with query:
        team = query.one("team", str)
    return owned.perform_bulk(
        call.body(Bulk[PoolBody]),
        team,
        lambda body: body.name,
        write,
        lambda *chosen: _delete(call, *chosen),
    )
