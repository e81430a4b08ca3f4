"""The background job that puts one of the cluster's inquiries to a DAG's own code."""

from functools import partial

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.protocol.inquiries import Finding, Inquiry
from orchestrator.protocol.jobs import Answering
from orchestrator.protocol.notices import Found
from workers.context import WorkerContext
from workers.execution.job_process import run_job


def find_out(context: WorkerContext, dag_id: str, dag_version_id: int, inquiry: Inquiry) -> Finding:
    """Answer an inquiry in a process of its own. Raises CannotStart if none could start."""
    job = partial(Answering, dag_id=dag_id, inquiry=inquiry)
    ended = run_job(context, dag_version_id, job)
    ended.echo(context, f"An inquiry about {dag_id}")
    result, ending, hide, _ = ended
    if not isinstance(result, Found):
        return Finding(is_cut=True, fault=f"{ending[0].upper()}{ending[1:]}.")
    fault = result.finding.fault
    return replace(result.finding, fault=fault and hide(fault)[: limits.REASON_CHARS])
