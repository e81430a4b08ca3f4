"""Searching what tasks have asked people, with the task instance that asked."""

from typing import NamedTuple

from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.runs.approvals import Approval, ApprovalFilter
from orchestrator.core.runs.searches import InstanceFilter, RunFilter
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.tasks.instance_search import InstanceEntry, entries
from orchestrator.store.runs import approval_search, instance_search


class Asked(NamedTuple):
    """A request, and the task instance that has made it."""

    approval: Approval
    instance: InstanceEntry


def search(
    cluster: Cluster, caller: Principal, wanted: ApprovalFilter, order: Order, page: Page
) -> Listed[Asked]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        hidden = dag_access.hidden_ids(db, caller)
        found, total = approval_search.search(db, wanted, hidden, order, page)
        asked = []
        for each in found:
            run = RunFilter((each.dag_id,), (each.run_id,))
            its = InstanceFilter(run, (each.task_id,), (each.map_index,))
            records = instance_search.search(db, its, (), (), Page()).items
            asked += [Asked(each, entry) for entry in entries(cluster, db, records)]
    return Listed(asked, total)
