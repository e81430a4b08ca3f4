"""Import errors: the files of a refused submission or reload, and those whose refresh fails."""

from orchestrator.core.errors import NotFound
from orchestrator.core.listing import ordered
from orchestrator.services.bundles.load_errors import BrokenFile, list_broken_files
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routing import Routes

routes = Routes()

_ORDER = {
    **dict.fromkeys(("id", "import_error_id"), "id"),
    "timestamp": "at",
    "filename": "file",
    "bundle_name": "bundle",
    "stacktrace": "message",
}


def _view(call: Call, broken: BrokenFile) -> Json:
    return {
        "import_error_id": broken.id,
        "timestamp": broken.at,
        "filename": broken.file,
        "stack_trace": broken.message,
        **({} if call.v1 else {"bundle_name": broken.bundle}),
    }


@routes.get("/importErrors")
def list_import_errors(call: Call, query: Parameters) -> Json:
    with query:
        page, order = query.page(), query.order(_ORDER, "id")
        files = query.pattern("filename")
        file, bundle = query.one("filename", str), query.one("bundle_name", str)
    wanted = (
        each
        for each in list_broken_files(call.cluster, call.caller)
        if files.matches(each.file) and file in (None, each.file) and bundle in (None, each.bundle)
    )
    found, total = page.of(ordered(wanted, order))
    return {"import_errors": [_view(call, each) for each in found], "total_entries": total}


@routes.get("/importErrors/{error_id:int}")
def get_import_error(call: Call, error_id: int) -> Json:
    for broken in list_broken_files(call.cluster, call.caller):
        if broken.id == error_id:
            return _view(call, broken)
    raise NotFound(f"There is no import error {error_id}. Its file may load by now.")
