"""The API's route modules, in the order in which the OpenAPI document lists them."""

from orchestrator.web.api.routes import (
    approvals,
    assets,
    audit,
    backfills,
    bundles,
    connections,
    dags,
    on_call,
    pools,
    previews,
    range_clears,
    replays,
    runs,
    takeover,
    tasks,
    tokens,
    variables,
    workers,
)

PREFIX = "/api/v1"
_MODULES = (
    *(dags, runs, range_clears, on_call, backfills, tasks, approvals, assets, bundles),
    *(previews, workers, pools, variables, connections, tokens, audit, takeover, replays),
)
ROUTERS = [module.router for module in _MODULES]
