"""Finding the ties among DAGs, in our specs and in what Airflow's API shows."""

from itertools import islice

from orchestrator.cli.takeover import ties
from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.move import threads
from orchestrator.core.errors import NotFound
from orchestrator.protocol.takeover import Links, Stage

_RUNS_LOOKED_AT = 3
_EVENTS_LOOKED_AT = 50
_TYING_FIELDS = ("external_dag_id", "trigger_dag_id")


def find_ties(airflow: Airflow, cluster: Cluster) -> tuple[set[ties.Tie], set[str]]:
    """The ties among the DAGs of both sides, and the ids of those that are adopted."""
    ours = {links.dag_id: links for links in cluster.links()}
    with threads() as pool:
        only_there = [dag_id for dag_id in airflow.dag_ids if dag_id not in ours]
        theirs = list(pool.map(lambda dag_id: _links_in_airflow(airflow, dag_id), only_there))
        for found in pool.map(lambda asset: _links_by(airflow, asset), airflow.assets):
            theirs += found
    known = set(airflow.dag_ids)
    here = {d for d, links in ours.items() if links.stage is Stage.ADOPTED or d not in known}
    every = [*ours.values(), *(links for links in theirs if links.dag_id in known)]
    return ties.ties_among(every), here


def _links_by(airflow: Airflow, asset: records.Asset) -> list[Links]:
    """Only its updates show who reaches an asset through an alias."""
    latest = list(islice(airflow.asset_events(asset), _EVENTS_LOOKED_AT))
    producers = asset.producers | {event.source_dag_id for event in latest if event.source_dag_id}
    consumers = asset.consumers | {run.dag_id for event in latest for run in event.created_dagruns}
    return [
        *(Links(dag_id, produces=(asset.uri,)) for dag_id in producers),
        *(Links(dag_id, consumes=(asset.uri,)) for dag_id in consumers),
    ]


def _links_in_airflow(airflow: Airflow, dag_id: str) -> Links:
    """Airflow's API shows the arguments of tasks only as they were rendered in a run."""
    named: dict[str, set[str]] = {name: set() for name in _TYING_FIELDS}
    try:
        tasks = [t for t in airflow.tasks(dag_id) if named.keys() & set(t.template_fields or ())]
    except NotFound:
        tasks = []
    for run in islice(airflow.latest_runs(dag_id), _RUNS_LOOKED_AT) if tasks else ():
        for task in tasks:
            for instance in next(airflow.instances_of_task(dag_id, run.run_id, task.task_id), ()):
                for name, value in (instance.rendered_fields or {}).items():
                    named.get(name, set()).add(str(value))
    waits_for, triggers = map(tuple, named.values())
    return Links(dag_id, waits_for=waits_for, triggers=triggers)
