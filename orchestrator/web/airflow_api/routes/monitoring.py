"""Health and version, which need no login."""

from orchestrator.services.cluster import health
from orchestrator.web.airflow_api.answers import Json, spell_time
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2

routes = Routes()

# The releases whose API this is. Scripts branch on them.
_RELEASES = {V1: "2.11.2", V2: "3.3.2"}


@routes.get("/version", public=True)
def get_version(call: Call) -> Json:
    return {"version": _RELEASES[call.version], "git_version": None}


@routes.get("/health", V1, public=True)
@routes.get("/health", V1, public=True, prefixed=False)
@routes.get("/monitor/health", V2, public=True)
def get_health(call: Call) -> Json:
    """The scheduler is the coordinator. Workers run the triggers, and load the DAG files."""
    parts = health.check(call.cluster)
    beats = health.Heartbeats()
    if not parts["database"].startswith(health.UNREACHABLE):
        beats = health.latest_heartbeats(call.cluster)
    schedules = parts["broker"] == health.OK and health.is_working(parts["coordinator"])
    works = health.is_working(parts["workers"])
    view: Json = {"metadatabase": {"status": _status(parts["database"] == health.OK)}}
    for name, is_well, beat in (
        ("scheduler", schedules, beats.coordinator),
        ("triggerer", works, beats.worker),
        ("dag_processor", works, beats.worker),
    ):
        latest = beat and spell_time(V1, beat)  # in both versions
        view[name] = {"status": _status(is_well), f"latest_{name}_heartbeat": latest}
    return view


def _status(is_well: bool) -> str:
    return "healthy" if is_well else "unhealthy"
