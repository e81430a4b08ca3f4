"""The background job that applies mutation hooks and priority strategies to ready tasks."""

from orchestrator.core.spec.overrides import Overrides
from orchestrator.protocol.cluster.attempts import GetRun
from orchestrator.protocol.cluster.background_jobs import (
    DecideOverrides,
    OverridesDecided,
    Postponed,
)
from orchestrator.protocol.jobs import FindOverrides
from orchestrator.protocol.notices import Notice, OverridesFound
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.context import WorkerContext
from workers.execution.process_start import note_start_failure, start_process
from workers.sandbox.supervisor import NeverStarted, supervise

_DELAYS = (1.0, 4.0)  # before it is tried again, if its process gives no result


def decide_overrides(
    context: WorkerContext, job: DecideOverrides, failures: int
) -> OverridesDecided | Postponed:
    """Run the job in a process of its own. Raises CannotStart if none could start."""
    if (run := context.cluster.call(GetRun(job.run_pk))) is None:
        return OverridesDecided()
    handler = _Handler(TaskRequestHandler(context.cluster, context.job, run))
    source, process = start_process(context, job.dag_version_id)
    try:
        question = FindOverrides(source, job.run, tuple(job.tasks.values()))
        ending = supervise(context.sandbox, process, question, handler)
    except NeverStarted as error:
        raise note_start_failure(context, job.dag_version_id, error) from error
    if handler.found is None:
        handler.log.note(ending)
    handler.log.close()
    if output := b"".join(handler.log.unstored().values()).decode(errors="replace").rstrip():
        context.echo(f"Policies of {job.run.dag_id}, {job.run.run_id}:\n{output}")
    if handler.found is None and context.gives_work_back and failures < len(_DELAYS):
        return Postponed(_DELAYS[failures])
    found = handler.found or ()
    if not context.gives_work_back:  # `run` has only the queues and pools that the files name
        found = tuple(Overrides(weight=each.weight, max_tries=each.max_tries) for each in found)
    return OverridesDecided(dict(zip(job.tasks, found, strict=False)))


class _Handler:
    """The `ProcessHandler` of that process."""

    def __init__(self, requests: TaskRequestHandler) -> None:
        self._requests = requests
        self.log = TaskLog(requests.masker)
        self.found: tuple[Overrides, ...] | None = None

    def on_output(self, data: bytes) -> None:
        self.log.write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._requests.answer(question)

    def on_notice(self, notice: Notice) -> None:
        if isinstance(notice, OverridesFound):
            self.found = notice.overrides

    def on_tick(self) -> None:
        pass
