"""What `airflow adopt` and `airflow return` are about to do, worked out before anything changes."""

from dataclasses import dataclass, field
from itertools import takewhile

from orchestrator.cli.output import console
from orchestrator.cli.takeover import adopting, comparing, returning, ties
from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.move import Ledger
from orchestrator.cli.takeover.tie_search import find_ties
from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.wording import listed
from orchestrator.protocol.takeover import Stage


@dataclass
class DagPlan:
    """What is to become of one DAG."""

    is_moved: bool  # false if it is where it should be
    summary: str
    runs: int = 0
    paused: bool | None = None  # afterwards, on the side that it moves to
    differences: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass
class Plan:
    """What is to become of all that were named."""

    dags: dict[str, DagPlan]
    groups: list[ties.Group] = field(default_factory=list)
    left_behind: dict[str, list[str]] = field(default_factory=dict)  # with their ties

    @property
    def moving(self) -> list[str]:
        return [dag_id for dag_id, dag in self.dags.items() if dag.is_moved]


def _with_ties(
    airflow: Airflow, cluster: Cluster, dags: dict[str, DagPlan], *, to_here: bool
) -> Plan:
    if not (moving := Plan(dags).moving):
        return Plan(dags)
    found, here = find_ties(airflow, cluster)
    arrived = here if to_here else set(airflow.dag_ids) - here
    return Plan(dags, ties.groups(found, moving), ties.left_behind(found, moving, arrived))


def _require_same_airflow(airflow: Airflow, ledger: Ledger, dag_id: str) -> None:
    """Refuse another Airflow than the DAG's own, such as a test system. Its address may change."""
    if ledger.stage(dag_id) in (None, Stage.RETURNED) or ledger[dag_id].api_url == airflow.api_url:
        return
    takeover = ledger[dag_id]
    is_same = takeover.api_url[-1] == airflow.api_url[-1]
    if is_same and takeover.landmark:
        run_id, started_at = takeover.landmark
        try:
            is_same = airflow.run(dag_id, run_id).start_date == started_at
        except NotFound:
            is_same = False
    if not is_same:
        raise Conflict(f"{dag_id} came from the Airflow at {takeover.url}, and this is another.")


def for_adoption(airflow: Airflow, cluster: Cluster, ledger: Ledger) -> Plan:
    dags = {dag_id: _adoption_of(airflow, cluster, ledger, dag_id) for dag_id in ledger.standings}
    return _with_ties(airflow, cluster, dags, to_here=True)


def _adoption_of(airflow: Airflow, cluster: Cluster, ledger: Ledger, dag_id: str) -> DagPlan:
    is_paused = bool(comparing.require_known(airflow, dag_id).is_paused)
    _require_same_airflow(airflow, ledger, dag_id)
    stage, standing = ledger.stage(dag_id), ledger.standings[dag_id]
    if stage is Stage.RETURNING:
        raise Conflict(f"The return of {dag_id} has not finished. Repeat that first.")
    if stage is Stage.ADOPTED and is_paused:
        return DagPlan(False, "it is adopted already.")
    _, runs = next(airflow.run_pages(dag_id))
    if stage is Stage.ADOPTING and ledger[dag_id].was_paused is False and is_paused:
        return DagPlan(True, "finish its adoption, and unpause it here.", runs, paused=False)
    open_runs = airflow.open_runs(dag_id)
    if is_paused:
        adopting.require_unfrozen(dag_id, open_runs)
    steps = [
        *(["pause it here"] * (not standing.paused)),
        *([f"have it follow Airflow {airflow.dialect}"] * standing.spec.dialect.guessed),
        f"copy {console.counted(runs, 'run')}",
        *([f"wait for {console.counted(len(open_runs), 'open run')}"] * bool(open_runs)),
    ]
    end = (
        "leave it paused on both sides, as it is in Airflow"
        if is_paused
        else "pause it in Airflow, and unpause it here"
    )
    found = comparing.compare(airflow, cluster, dag_id)
    return DagPlan(
        True, f"{', '.join(steps)}, {end}.", runs, is_paused, found.differences, found.remarks
    )


def for_return(airflow: Airflow, cluster: Cluster, ledger: Ledger) -> Plan:
    dags = {dag_id: _return_of(airflow, cluster, ledger, dag_id) for dag_id in ledger.standings}
    return _with_ties(airflow, cluster, dags, to_here=False)


def _return_of(airflow: Airflow, cluster: Cluster, ledger: Ledger, dag_id: str) -> DagPlan:
    theirs = comparing.require_known(airflow, dag_id)
    _require_same_airflow(airflow, ledger, dag_id)
    stage, standing = ledger.stage(dag_id), ledger.standings[dag_id]
    is_midway = stage in (Stage.ADOPTING, Stage.RETURNING) and ledger[dag_id].was_paused is not None
    was_paused = bool(ledger[dag_id].was_paused) if is_midway else standing.paused
    is_theirs = stage is Stage.RETURNED or (stage is Stage.ADOPTING and not is_midway)
    if is_theirs or (not theirs.is_paused and standing.paused and stage is None):
        return DagPlan(False, "Airflow has it already.")
    if not theirs.is_paused:
        if stage is Stage.ADOPTING or (stage is Stage.RETURNING and ledger[dag_id].is_recorded):
            return DagPlan(False, "Airflow has it already.")
        raise Conflict(
            f"{dag_id} is not paused in Airflow, which would run what is recorded there. "
            "Pause it there, and repeat this."
        )
    if stage is Stage.ADOPTING:
        if was_paused:
            return DagPlan(False, "Airflow has it already.")
        return DagPlan(True, "call off its adoption, and unpause it in Airflow.", paused=False)
    if airflow.dialect is Dialect.AIRFLOW_2 and not _is_about_to_move_on(airflow, theirs):
        outlook = cluster.outlook(dag_id, theirs.next_run)
        # Without catch-up its next date moves with the clock, and is looked at again.
        is_ahead = any(run.interval.end > standing.now for run in outlook.repeats)
        if standing.spec.schedule.catchup or is_ahead:
            returning.require_resumable(dag_id, outlook)
    runs = sum(map(len, cluster.own_run_pages(dag_id)))
    end = (
        "leave it paused there, as it is here"
        if was_paused
        else "pause it here, and unpause it there"
    )
    plan = DagPlan(
        True, f"record {console.counted(runs, 'run')} in Airflow, {end}.", runs, was_paused
    )
    if not is_midway and (waiting := airflow.open_runs(dag_id)):
        plan.remarks.append(
            f"Airflow has open runs, which start when it is unpaused: {listed(waiting)}."
        )
    return plan


def _is_about_to_move_on(airflow: Airflow, dag: records.Dag) -> bool:
    """Whether a backfill has got past its next date, which it will find when it loads the file."""
    if (coming := dag.next_run) is None:
        return False
    latest = airflow.latest_runs(dag.dag_id)
    later = takewhile(lambda run: run.date and run.date >= coming.logical_date, latest)
    return any(run.is_automated for run in later)
