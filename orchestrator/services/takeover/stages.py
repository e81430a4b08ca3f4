"""Where a DAG's move stands, and the steps that stop and start the DAG on this side."""

from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.dag import how_to_choose
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Interval, NamedRun
from orchestrator.core.states import OPEN_RUN_STATES, RunType
from orchestrator.protocol.questions import FindRuns
from orchestrator.protocol.takeover import Resumed, Stage, Standing, Takeover
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import new_runs
from orchestrator.services.takeover import schedules
from orchestrator.store import events
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import pools
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import adopted_history, runs, watchers

_RUNS_NAMED = 100


def get_standing(cluster: Cluster, caller: Principal, dag_id: str) -> Standing:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        dag = dags.get_present(db, dag_id)
        spec = cluster.graphs.get(db, dag.dag_version_id).spec
        open_runs = FindRuns(dag_ids=(dag_id,), states=OPEN_RUN_STATES, limit=_RUNS_NAMED)
        return Standing(
            spec,
            dag.team,
            dag.paused,
            dag.takeover,
            caller.may_on(Right.MANAGE, dag),
            tuple(run.info.run_id for run in runs.find(db, open_runs)),
            adopted_history.count_held(db, dag_id),
            tuple(pools.lacking(pools.sizes(db), spec, dag.team)),
            current_time(db),
        )


def lock(db: sa.Connection, caller: Principal, dag_id: str, *stages: Stage) -> tuple[Dag, Takeover]:
    """Lock a DAG that the caller manages, and whose move is at one of these stages."""
    dag_access.require(db, caller, Right.MANAGE, dag_id)
    dags.lock(db, dag_id)
    dag = dags.get(db, dag_id)
    if dag.takeover is None or dag.takeover.stage not in stages:
        raise Conflict(f"Someone has unpaused {dag_id!r} here, or moved it, in the meantime.")
    return dag, dag.takeover


def record_progress(cluster: Cluster, caller: Principal, dag_id: str, takeover: Takeover) -> bool:
    """Pause a DAG here, and store how far its move is.

    Returns False, and changes nothing, if a return is to begin while a run is open.
    """
    caller.require(Role.OPERATOR)
    with cluster.database.transaction(notify=True) as db:
        dag_access.require(db, caller, Right.MANAGE, dag_id)
        if takeover.stage is Stage.ADOPTED:
            raise BadInput("A DAG is adopted by resuming it.")
        dags.lock(db, dag_id)
        dag = dags.get(db, dag_id)
        must_be_idle = takeover.stage is Stage.RETURNING and not takeover.lets_runs_end
        if must_be_idle and runs.count_open(db, dag_id):
            return False
        if not dag.paused:
            dags.set_paused(db, dag_id, True)
            if takeover.lets_runs_end:
                adopted_history.exempt_open_runs(db, dag_id)
        dags.set_takeover(db, dag_id, takeover)
        if dag.takeover is None or dag.takeover.stage is not takeover.stage:
            audit.record(db, caller.name, takeover.stage, audit.Subject(dag_id), takeover.url)
        watching = None if dag.paused else watchers.holders(db)
    if watching:
        cluster.notify_workers(*watching)
    return True


def resume(
    cluster: Cluster, caller: Principal, last: Mapping[str, Interval | None]
) -> dict[str, Resumed]:
    """Make these DAGs ours, all at once, so that none misses an asset update of another.

    Each gets the pause state that it had, and goes on after its `last` interval.
    """
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        named = [dag_access.require(db, caller, Right.MANAGE, dag_id) for dag_id in sorted(last)]
    places = {dag.dag_id: _later(dag.last_interval, last[dag.dag_id]) for dag in named}
    missed = {dag.dag_id: schedules.missed(cluster, dag, places[dag.dag_id]) for dag in named}
    with cluster.database.transaction(notify=True) as db:
        resumed = {d: _resume(db, cluster, caller, d, places[d], missed[d]) for d in places}
    cluster.announce_jobs()
    return resumed


def _resume(
    db: sa.Connection,
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    last: Interval | None,
    missed: list[NamedRun],
) -> Resumed:
    dag, takeover = lock(db, caller, dag_id, Stage.ADOPTING, Stage.RETURNING)
    spec = cluster.graphs.get(db, dag.dag_version_id).spec
    if takeover.was_paused is None:
        raise Conflict(f"Airflow has not stopped {dag_id!r} yet.")
    if dag.awaits_choice(spec) and not takeover.was_paused:
        raise Conflict(how_to_choose(dag_id, spec.file))
    made = 0
    for run in missed:
        if not runs.logical_dates(db, dag_id, run.dates.logical_date, run.dates.logical_date):
            made += bool(
                new_runs.create_for_date(db, spec, dag.dag_version_id, run, RunType.SCHEDULED)
            )
        last = _later(last, run.dates.interval)
    dags.set_next_run(db, dag_id, last, None)
    dags.set_paused(db, dag_id, takeover.was_paused)
    dags.set_takeover(db, dag_id, takeover.ended_as(Stage.ADOPTED))
    events.add(db, events.Kind.RUN_QUEUED, dag_id=dag_id)
    audit.record(db, caller.name, Stage.ADOPTED, audit.Subject(dag_id), takeover.url)
    return Resumed(takeover.was_paused, made)


def _later(one: Interval | None, other: Interval | None) -> Interval | None:
    return max(filter(None, (one, other)), key=lambda each: (each.end, each.start), default=None)
