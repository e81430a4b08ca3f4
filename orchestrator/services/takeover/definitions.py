"""What `airflow compare` needs of our DAGs beyond their specs: their ties, and their templates."""

from collections import defaultdict

from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import conf_text, parse_conf
from orchestrator.protocol.inquiries import Render, Rendering
from orchestrator.protocol.takeover import Links
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import asset_catalog, dags

_PATIENCE_SECONDS = 110.0


def list_links(cluster: Cluster, caller: Principal) -> list[Links]:
    """List the DAGs that the caller may read, with what ties each to others."""
    caller.require(Role.VIEWER)
    found = []
    with cluster.database.connect() as db:
        produced, consumed = defaultdict(list), defaultdict(list)
        for asset in asset_catalog.list_all(db):
            for dag_id in asset.producers:
                produced[dag_id].append(asset.uri)
            for dag_id in asset.consumers:
                consumed[dag_id].append(asset.uri)
        for dag in dags.list_all(db):
            if dag.present and caller.may_on(Right.READ, dag):
                spec = dags.spec(db, dag.dag_version_id)
                tasks, aliases = spec.tasks, {f"alias:{name}" for name in spec.asset_aliases}
                awaited = aliases & keys_in(spec.schedule.assets) if spec.schedule.assets else set()
                links = Links(
                    dag.dag_id,
                    dag.takeover.stage if dag.takeover else None,
                    (*produced[dag.dag_id], *(aliases - awaited)),
                    (*consumed[dag.dag_id], *awaited),
                    tuple({task.waits_for_dag for task in tasks if task.waits_for_dag}),
                    tuple({task.triggers_dag for task in tasks if task.triggers_dag}),
                )
                found.append(links)
    return found


def render(cluster: Cluster, caller: Principal, dag_id: str, inquiry: Render) -> Rendering:
    """Have a worker render templates. They get the caller's conf, as in a triggered run."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.TRIGGER, dag_id)
        dag = dags.get_present(db, dag_id)
    if inquiry.run:
        conf_text(parse_conf(inquiry.run.conf))
        if inquiry.run.dag_id != dag_id:
            raise BadInput(f"That is no run of {dag_id!r}.")
    found = inquiries.ask(cluster, dag, inquiry, _PATIENCE_SECONDS)
    if found.rendering is None:
        raise BadInput(f"Its templates cannot be rendered here. {found.fault}")
    return found.rendering
