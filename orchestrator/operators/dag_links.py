"""The extra links that lead from a task to the other DAG that it starts or waits for."""

from typing import Any
from urllib.parse import quote

from orchestrator.authoring import current
from orchestrator.authoring.tasks.base_operator import BaseOperatorLink


class TriggerDagRunLink(BaseOperatorLink):
    """Leads to the run that the task has started."""

    name = "Triggered DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if not ((page := _page_of(operator.trigger_dag_id)) and (ti := current.task_instance())):
            return ""
        run_id = ti.xcom_pull(ti.task_id, key="trigger_run_id", map_indexes=ti.map_index)
        return f"{page}/runs/{quote(run_id, '')}" if run_id else page


class ExternalDagLink(BaseOperatorLink):
    """Leads to the DAG that the task waits for."""

    name = "External DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _page_of(operator.external_dag_id)


def _page_of(dag_id: str) -> str:
    """The address of a DAG's page. It is empty where there are no pages, as under `run`."""
    if not ((ti := current.task_instance()) and ti.log_url):
        return ""
    server = ti.log_url.partition(f"/dags/{quote(ti.dag_id, '')}/runs/")[0]
    return f"{server}/dags/{quote(str(dag_id), '')}"
