"""Event logs, which are our audit trail: what people and tokens did, under our names for that."""

import json
from datetime import datetime

from orchestrator.core.listing import Range
from orchestrator.core.permissions import Role
from orchestrator.services.access import audit_trail
from orchestrator.services.access.audit_trail import PlacedEntry, Search
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routing import Routes

routes = Routes()

_COLUMNS = {"dag_id": "dag_id", "run_id": "run_id", "owner": "actor", "event": "action"}
_ORDER = {
    **dict.fromkeys(("id", "event_log_id"), "id"),
    **dict.fromkeys(("when", "dttm"), "at"),
    **_COLUMNS,
    "extra": "target",
}
_OF_TASKS = ("task_id", "task_id_pattern", "task_id_prefix_pattern", "map_index", "try_number")


def _view(call: Call, entry: PlacedEntry) -> Json:
    view = {
        "event_log_id": entry.id,
        "when": entry.at,
        **{name: getattr(entry, column) for name, column in _COLUMNS.items()},
        **dict.fromkeys(("task_id", "map_index", "try_number")),
        "extra": json.dumps({"target": entry.target, "detail": entry.detail}),
    }
    if call.v1:
        return view | {"execution_date": None}
    return view | dict.fromkeys(("logical_date", "dag_display_name", "task_display_name"))


@routes.get("/eventLogs", role=Role.ADMIN)
def list_event_logs(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(_ORDER, "id")
        why = "the audit trail has no entries of tasks. Read a task instance's tries instead."
        query.refuse(why, *_OF_TASKS)
        exact = {column: query.one(name, str) for name, column in _COLUMNS.items()}
        search = Search(
            equal={column: text for column, text in exact.items() if text is not None},
            like={column: query.pattern(name) for name, column in _COLUMNS.items()},
            actions=query.many("included_events", str),
            other_actions=query.many("excluded_events", str),
            at=Range(gt=query.one("after", datetime), lt=query.one("before", datetime)),
        )
    found, total = audit_trail.search(call.cluster.database, call.caller, search, order, page)
    return {"event_logs": [_view(call, each) for each in found], "total_entries": total}


@routes.get("/eventLogs/{entry_id:int}", role=Role.ADMIN)
def get_event_log(call: Call, entry_id: int) -> Json:
    return _view(call, audit_trail.get_entry(call.cluster.database, call.caller, entry_id))
