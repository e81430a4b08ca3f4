"""A fault in one run, DAG or command ends there, and everything else goes on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.runs.states import RunState
from orchestrator.store.bundles import dags
from orchestrator.store.db.database import is_outage
from orchestrator.store.runs import commands, instances, runs

log = logging.getLogger(__name__)


@dataclass
class Fault(Exception):
    reason: str
    run_pk: int | None = None
    dag_id: str | None = None
    command_id: int | None = None


@contextmanager
def blame(
    *, run_pk: int | None = None, dag_id: str | None = None, command_id: int | None = None
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_outage(error) or (isinstance(error, Fault) and command_id is None):
            raise
        cause = getattr(error, "orig", error)
        known = isinstance(cause, OrchestratorError)
        reason = str(cause) if known else f"{type(cause).__name__}: {cause}".strip()
        reason = error.reason if isinstance(error, Fault) else reason
        raise Fault(reason, run_pk, dag_id, command_id) from error


def contain(db: sa.Connection, fault: Fault) -> None:
    """Put the culprit where the coordinator will not trip over it again."""
    log.error("Containing %r", fault, exc_info=fault.__cause__)
    if fault.command_id is not None:
        commands.set_result(db, fault.command_id, commands.Result(refusal=fault.reason))
    if fault.run_pk is not None:
        reason = f"the coordinator could not handle this run: {fault.reason}"
        instances.fail_unfinished(db, fault.run_pk, reason)
        runs.set_state(db, fault.run_pk, RunState.FAILED, reason)
        # One that was rolled back with the fault would open the run, and lead to it again.
        commands.refuse_pending(db, fault.run_pk, reason)
    if fault.dag_id is not None:
        dags.halt(db, fault.dag_id, f"It was paused because its schedule failed: {fault.reason}")
