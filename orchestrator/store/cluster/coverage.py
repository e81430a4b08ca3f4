"""What a worker's live claims are about: the runs and the code that it may be handed."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.protocol.cluster.holds import AttemptHold, TriggersHold
from orchestrator.store.db import direct
from orchestrator.store.db.tables.code import dag_versions, versions
from orchestrator.store.db.tables.coordination import triggers
from orchestrator.store.db.tables.history import instances, runs

_I = instances.c
_HOLDER = sa.bindparam("holder", type_=sa.Text)
_OF_RUN = (runs.c.id, runs.c.dag_version_id)
_OF_ATTEMPTS = sa.select(*_OF_RUN, _I.claimed_version).join_from(instances, runs)
_OF_TRIGGERS = sa.select(*_OF_RUN, _I.claimed_version).select_from(
    triggers.join(instances).join(runs)
)
_CLAIMED_RUNS = sa.union(
    _OF_ATTEMPTS.where(_I.worker_id == _HOLDER, _I.claim.is_not(None)),
    _OF_TRIGGERS.where(triggers.c.worker_id == _HOLDER),
)
_TASK = (
    sa.select(_I.claimed_team.label("team"), _I.run_pk, runs.c.dag_id)
    .join_from(instances, runs)
    .where(_I.id == sa.bindparam("row_id"), _I.claim == sa.bindparam("held"))
    .where(_I.worker_id == _HOLDER)
)


class ClaimedRuns(NamedTuple):
    """The runs of which a worker holds a task or a trigger, and the DAG versions in use there."""

    pks: set[int]
    dag_version_ids: set[int]


def claimed_runs(db: sa.Connection, worker_id: str) -> ClaimedRuns:
    rows = direct.rows(db, _CLAIMED_RUNS, {"holder": worker_id})
    return ClaimedRuns({pk for pk, *_ in rows}, {v for _, *used in rows for v in used if v})


def team_and_run(
    db: sa.Connection, worker_id: str, hold: AttemptHold
) -> tuple[str, int, str] | None:
    """The team, the run and the DAG of an attempt, if the worker holds it."""
    fence = {"row_id": hold.instance_id, "held": hold.claim, "holder": worker_id}
    row = direct.first(db, _TASK, fence)
    return (row.team, row.run_pk, row.dag_id) if row else None


def holds_triggers(db: sa.Connection, worker_id: str, hold: TriggersHold) -> bool:
    held = sa.exists().where(
        triggers.c.worker_id == worker_id, triggers.c.claimed_team == hold.team
    )
    return bool(db.scalar(sa.select(held)))


def archives(
    db: sa.Connection, dag_version_ids: set[int], version_ids: set[int], bundle_ids: set[int]
) -> dict[int, str]:
    """The digest of each version that has one of these DAG versions, ids or bundles."""
    having = sa.select(dag_versions.c.version_id).where(dag_versions.c.id.in_(dag_version_ids))
    query = sa.select(versions.c.id, versions.c.digest).where(
        versions.c.id.in_({*version_ids, *db.scalars(having)})
        | versions.c.bundle_id.in_(bundle_ids)
    )
    return dict(db.execute(query).all())
