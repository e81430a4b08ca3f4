"""The background job that puts one of the cluster's inquiries to a DAG's own code."""

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.protocol.inquiries import Finding, Inquiry
from orchestrator.protocol.jobs import Answering
from orchestrator.protocol.notices import Found, Notice
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.context import WorkerContext
from workers.execution.process_start import note_start_failure, start_process
from workers.sandbox.supervisor import NeverStarted, supervise


def find_out(context: WorkerContext, dag_id: str, dag_version_id: int, inquiry: Inquiry) -> Finding:
    """Answer an inquiry in a process of its own. Raises CannotStart if none could start."""
    source, process = start_process(context, dag_version_id)
    handler = _InquiryHandler(TaskRequestHandler(context.cluster, context.job))
    try:
        ending = supervise(context.sandbox, process, Answering(source, dag_id, inquiry), handler)
    except NeverStarted as error:
        raise note_start_failure(context, dag_version_id, error) from error
    finding = handler.finding or Finding(is_cut=True, fault=f"{ending[0].upper()}{ending[1:]}.")
    if finding.fault is None:
        return finding
    handler.log.close()
    if output := b"".join(handler.log.unstored().values()).decode(errors="replace").rstrip():
        context.echo(f"An inquiry about {dag_id} failed:\n{output}")
    return replace(finding, fault=handler.masker.hide(finding.fault)[: limits.REASON_CHARS])


class _InquiryHandler:
    """The `ProcessHandler` of that process."""

    def __init__(self, requests: TaskRequestHandler) -> None:
        self._requests, self.masker = requests, requests.masker
        self.log = TaskLog(self.masker)
        self.finding: Finding | None = None

    def on_output(self, data: bytes) -> None:
        self.log.write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._requests.answer(question)

    def on_notice(self, notice: Notice) -> None:
        if isinstance(notice, Found):
            self.finding = notice.finding

    def on_tick(self) -> None:
        pass
