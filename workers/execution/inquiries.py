"""The background job that puts one of the cluster's inquiries to a DAG's own code."""

from functools import partial

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.protocol.inquiries import Finding, Inquiry
from orchestrator.protocol.jobs import Answering
from orchestrator.protocol.notices import Found
from workers.context import WorkerContext
from workers.execution.echoed_job import run_echoed


def find_out(context: WorkerContext, dag_id: str, dag_version_id: int, inquiry: Inquiry) -> Finding:
    """Answer an inquiry in a process of its own. Raises CannotStart if none could start."""
    job = partial(Answering, dag_id=dag_id, inquiry=inquiry)
    result, ending, hide = run_echoed(context, dag_version_id, job, f"An inquiry about {dag_id}")
    if not isinstance(result, Found):
        return Finding(is_cut=True, fault=f"{ending[0].upper()}{ending[1:]}.")
    fault = result.finding.fault
    return replace(result.finding, fault=fault and hide(fault)[: limits.REASON_CHARS])
