"""What `airflow compare` needs of our DAGs beyond their specs: their ties, and their templates."""

from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import conf_text, parse_conf
from orchestrator.protocol.inquiries import Render, Rendering
from orchestrator.protocol.takeover import Links
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.dags import dependencies
from orchestrator.store.bundles import asset_catalog, dags

_PATIENCE_SECONDS = 110.0


def list_links(cluster: Cluster, caller: Principal) -> list[Links]:
    """List the DAGs that the caller may read, with what ties each to others."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        readable = (d for d in dags.list_all(db) if d.present and caller.may_on(Right.READ, d))
        return dependencies.links_of(db, readable, asset_catalog.list_all(db))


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
