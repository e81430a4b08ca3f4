"""What Airflow tells of its own installation, which has no counterpart on our server."""

from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2

routes = Routes()

routes.unsupported(
    "There is no airflow.cfg here. Each worker reads AIRFLOW__SECTION__KEY from its environment.",
    "GET /config",
    "GET /config/section/{section}/option/{option}",
)
routes.unsupported(
    "The cluster has no one set of providers: each worker and each bundle has its own. Run "
    "`orchestrator providers list` on a worker.",
    "GET /providers",
)
_NO_PLUGINS = (
    "The server loads no plugins: each worker and each bundle has its own. One that does not load "
    "fails `orchestrator submit`, and is listed at /importErrors."
)
routes.unsupported(_NO_PLUGINS, "GET /plugins")
routes.unsupported(_NO_PLUGINS, "GET /plugins/importErrors", only=V2)
routes.unsupported(
    "There are no scheduler, triggerer or DAG processor jobs here. Use /monitor/health, or "
    "`orchestrator workers list`.",
    "GET /jobs",
    only=V2,
)
