"""Finding where our DAGs differ from those of a live Airflow. It changes nothing on either side."""

from dataclasses import dataclass, field

from orchestrator.cli.takeover import date_diff, definition_diff
from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.template_check import TemplateCheck
from orchestrator.core.errors import BadInput, NotFound, did_you_mean
from orchestrator.core.wording import listed


@dataclass
class Comparison:
    """What was found for one DAG. A remark is about what is harmless, or was not checked."""

    differences: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    templates_compared: int = 0


def require_known(airflow: Airflow, dag_id: str) -> records.Dag:
    try:
        if (dag := airflow.dag(dag_id)).exists:
            return dag
    except NotFound:
        pass
    hint = did_you_mean(dag_id, airflow.dag_ids)
    raise NotFound(f"The Airflow at {airflow.url} has no DAG {dag_id!r}.{hint}")


def compare(airflow: Airflow, cluster: Cluster, dag_id: str) -> Comparison:
    try:
        standing = cluster.standing(dag_id)
    except BadInput:
        return Comparison(["It is not on this cluster. Submit the folder that has it."])
    try:
        theirs, tasks = airflow.details(dag_id), airflow.tasks(dag_id)
    except NotFound:
        return Comparison(["Airflow does not have it."])
    spec, found = standing.spec, Comparison()
    if not spec.dialect.guessed and spec.dialect.version != airflow.dialect:
        found.differences.append(
            f"It follows Airflow {spec.dialect.version} here, because {spec.dialect.reason}. "
            f"Submit it with --airflow {airflow.dialect}."
        )
    if not (theirs.is_paused or standing.paused):
        found.remarks.append("It is unpaused on both sides, so both run it.")
    if theirs.has_import_errors:
        found.remarks.append("Its file no longer loads in Airflow, which shows it as it last did.")
    found.differences += definition_diff.of_tasks(spec, tasks)
    found.differences += definition_diff.of_limits(spec, theirs, looser=True)
    found.remarks += definition_diff.of_limits(spec, theirs, looser=False)
    schedule = spec.schedule_as(airflow.dialect)
    found.differences += definition_diff.of_schedule(spec, schedule, theirs)
    if standing.lacking_pools:
        found.differences.append(f"Its pools are not here: {listed(standing.lacking_pools)}.")
    if schedule.timetable or theirs.next_run:
        # Twice, as Airflow may make a run between our looks at its runs and at its next date.
        again = date_diff.of_next_run(airflow, cluster, standing)
        if again and (difference := date_diff.of_next_run(airflow, cluster, standing)):
            found.differences.append(difference)
        elif remark := date_diff.of_other_season(airflow, cluster, dag_id, schedule):
            found.remarks.append(remark)
    templates = TemplateCheck(airflow, cluster, spec, theirs)
    try:
        templates.run()
    except BadInput as error:
        kind = found.differences if standing.may_move else found.remarks
        kind.append(f"Its templates were not compared. {error}")
    found.differences += templates.differences
    found.remarks += templates.remarks
    found.templates_compared = templates.compared
    return found
