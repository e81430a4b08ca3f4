"""The base of operators whose retry goes back to the job that an earlier try has submitted."""

from abc import ABC, abstractmethod
from typing import Any

from orchestrator.authoring.current import Context
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.tasks.default_args import with_defaults


class ResumableJobMixin(ABC):
    """Keeps the id of a job elsewhere in the task's state store, unless `durable` is False."""

    external_id_key = "remote_job_id"

    def __init__(self, *, durable: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.durable = durable

    def execute_resumable(self, context: Context) -> Any:
        """Wait for the job of an earlier try, or take its result, or else submit a new one."""
        store = context.get("task_state_store") if self.durable else None
        if store is None and self.durable:
            task_log.warning("Only Airflow 3 has a state store, so a retry will submit again.")
        if store is not None and (job := store.get(self.external_id_key)):
            status = self.get_job_status(job, context)
            task_log.info("An earlier try has submitted the job %s, which is %s.", job, status)
            if self.is_job_active(status):
                return self.poll_until_complete(job, context)  # and not its result, as in Airflow
            if self.is_job_succeeded(status):
                return self.get_job_result(job, context)
        job = self.submit_job(context)
        if store is not None and job is not None:
            store.set(self.external_id_key, job)
        self.poll_until_complete(job, context)
        return self.get_job_result(job, context)

    @abstractmethod
    def submit_job(self, context: Context) -> Any:
        """Start the job, and return its id."""

    @abstractmethod
    def get_job_status(self, external_id: Any, context: Context) -> str: ...

    @abstractmethod
    def is_job_active(self, status: str) -> bool: ...

    @abstractmethod
    def is_job_succeeded(self, status: str) -> bool: ...

    @abstractmethod
    def poll_until_complete(self, external_id: Any, context: Context) -> Any:
        """Wait until the job has ended, and raise if it has failed."""

    @abstractmethod
    def get_job_result(self, external_id: Any, context: Context) -> Any: ...


ResumableJobMixin.__init__ = with_defaults(ResumableJobMixin.__init__)  # type: ignore[method-assign]
