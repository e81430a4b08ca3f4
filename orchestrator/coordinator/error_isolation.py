"""Keeps an error in one run, DAG or command from stopping all the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.states import RunState
from orchestrator.protocol.cluster.background_jobs import CallListeners, RunCallbacks
from orchestrator.protocol.listeners import RUN_HOOKS, StateChange
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import coordinator_faults, jobs
from orchestrator.store.cluster.coordinator_faults import Fault
from orchestrator.store.db.database import DatabaseOutage, is_outage
from orchestrator.store.runs import commands, instances, runs

log = logging.getLogger(__name__)

_REASON = "coordinator_error"


@dataclass
class IsolatedError(Exception):
    """An error in a step, with the run, DAG or command that caused it."""

    reason: str
    run_pk: int | None = None
    dag_id: str | None = None
    command_id: int | None = None

    @property
    def is_refusal(self) -> bool:
        """Whether it only says no to a command, which is no fault of the cluster."""
        cause = self.__cause__
        return self.command_id is not None and isinstance(cause, OrchestratorError)


@contextmanager
def isolate_errors(
    *, run_pk: int | None = None, dag_id: str | None = None, command_id: int | None = None
) -> Iterator[None]:
    """Turn any error but an outage into an `IsolatedError` that names its cause."""
    try:
        yield
    except Exception as error:
        if is_outage(error) or (isinstance(error, IsolatedError) and command_id is None):
            raise
        cause = getattr(error, "orig", error)
        known = isinstance(cause, OrchestratorError)
        reason = str(cause) if known else f"{type(cause).__name__}: {cause}".strip()
        reason = error.reason if isinstance(error, IsolatedError) else reason
        raise IsolatedError(reason, run_pk, dag_id, command_id) from error


def kind_of(error: BaseException) -> str:
    """Name an error without its text, which may name a DAG."""
    while isinstance(error, IsolatedError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, DatabaseOutage):
        return error.condition
    return type(getattr(error, "orig", error)).__name__


def quarantine(db: sa.Connection, failure: IsolatedError) -> None:
    """Fail the run, pause the DAG or refuse the command, so that its error does not recur."""
    log.error("Containing %r", failure, exc_info=failure.__cause__)
    if not failure.is_refusal:
        coordinator_faults.record(db, Fault.CONTAINED, kind_of(failure))
    if failure.command_id is not None:
        commands.set_result(db, failure.command_id, commands.Result(refusal=failure.reason))
    if failure.run_pk is not None:
        reason = f"the coordinator could not handle this run: {failure.reason}"
        instances.fail_unfinished(db, failure.run_pk, reason)
        runs.set_state(db, failure.run_pk, RunState.FAILED, reason)
        _queue_alerts(db, failure.run_pk)
        # One that was rolled back with the failure would open the run, and lead to it again.
        commands.refuse_pending(db, failure.run_pk, reason)
    if failure.dag_id is not None:
        dags.halt(
            db, failure.dag_id, f"It was paused because its schedule failed: {failure.reason}"
        )


def _queue_alerts(db: sa.Connection, run_pk: int) -> None:
    """Have callbacks and listeners told of a failed run, whose spec may not say if it has any."""
    with suppress(ValueError):  # its own row cannot be read
        if run := runs.lookup_pk(db, run_pk):
            about = (run.pk, run.dag_version_id, run.info, _REASON)
            change = StateChange(RUN_HOOKS[RunState.FAILED], _REASON)
            jobs.add(db, RunCallbacks(*about))
            jobs.add(db, CallListeners(*about, changes=(change,)))
