"""The background job that runs a DAG's callbacks, or those that a dead attempt could not run."""

from orchestrator.protocol.cluster.attempts import GetRun
from orchestrator.protocol.cluster.background_jobs import (
    CallbacksLogged,
    CallListeners,
    RunCallbacks,
)
from orchestrator.protocol.jobs import Callback
from orchestrator.protocol.notices import Notice, Outcome
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.context import WorkerContext
from workers.execution.process_start import note_start_failure, start_process
from workers.sandbox.supervisor import NeverStarted, supervise


class CallbackRunner:
    """Runs the callbacks in a process of their own, whose `ProcessHandler` it is."""

    def __init__(self, context: WorkerContext, job: RunCallbacks) -> None:
        self._context, self._job = context, job
        self._run = context.cluster.call(GetRun(job.run_pk))
        self._requests = TaskRequestHandler(context.cluster, context.job, self._run)
        self._log = TaskLog(self._requests.masker)
        self._has_loaded = True

    def run(self) -> bool:
        """Return False if their file did not load. Raises CannotStart if no process could start."""
        context, job = self._context, self._job
        if self._run:  # else it has been deleted
            source, process = start_process(context, job.dag_version_id)
            link = context.cluster.log_url(job.run.dag_id, job.run.run_id, job.task)
            changes = job.changes if isinstance(job, CallListeners) else ()
            callback = Callback(
                source, job.run, job.task, job.reason, link, job.missed_sla, changes, job.deadline
            )
            try:
                supervise(context.sandbox, process, callback, self)
            except NeverStarted as error:
                raise note_start_failure(context, job.dag_version_id, error) from error
        self._log.close()
        return self._has_loaded

    def deliver_output(self) -> CallbacksLogged | None:
        """Return what they printed, for their task's log. If there is no task, echo it."""
        job, chunks = self._job, self._log.unstored()
        if job.task and job.instance_id:
            return CallbacksLogged(chunks)
        if text := b"".join(chunks.values()).decode(errors="replace").rstrip():
            what = "Listeners" if isinstance(job, CallListeners) else "Callbacks"
            self._context.echo(f"{what} of {job.run.dag_id}, {job.run.run_id}:\n{text}")
        return None

    def on_output(self, data: bytes) -> None:
        self._log.write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._requests.answer(question)

    def on_notice(self, notice: Notice) -> None:
        self._has_loaded &= not isinstance(notice, Outcome)

    def on_tick(self) -> None:
        pass
