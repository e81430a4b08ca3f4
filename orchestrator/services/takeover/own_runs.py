"""The runs that Airflow has to be told of when a DAG returns to it."""

import json

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.protocol.takeover import OwnRun, PastRun
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.runs import adopted_history, runs

_PAGE = 100


def list_own(cluster: Cluster, caller: Principal, dag_id: str, after: int) -> list[OwnRun]:
    """List the next ended runs that were made here, or changed after they were copied."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        found = runs.by_pks(db, adopted_history.own_pks(db, dag_id, after, _PAGE))
        return [
            OwnRun(
                run.pk, run.revision, as_past(run), bool(run.adopted_from), bool(run.masked_conf)
            )
            for run in found
            if run.info.ended_at
        ]


def as_past(run: runs.Run) -> PastRun:
    """Describe an ended run, with the secrets in its conf masked."""
    info = run.info
    return PastRun(
        run_id=info.run_id,
        run_type=info.run_type,
        state=info.state,
        logical_date=info.logical_date,
        interval=info.interval,
        run_after=info.run_after,
        queued_at=info.queued_at or info.run_after,
        started_at=info.started_at,
        ended_at=info.ended_at or info.run_after,
        conf=json.loads(run.shown_conf),
        note=info.note,
    )
