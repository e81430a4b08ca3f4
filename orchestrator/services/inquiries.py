"""Having a worker ask a DAG's own code, which no server may run, and waiting for what it finds."""

import time
from contextlib import suppress

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, Conflict, Unreachable
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.spec.schedule import NamedRun
from orchestrator.protocol.cluster.background_jobs import Inquire
from orchestrator.protocol.cluster.interface import new_receipt
from orchestrator.protocol.cluster.remote_logs import RestoreLog
from orchestrator.protocol.inquiries import DagInquiry, Finding
from orchestrator.services.context import Cluster
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import findings, jobs, workers

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.25


def ask(cluster: Cluster, dag: Dag, inquiry: DagInquiry, seconds: float = 60) -> Finding:
    """Return what a worker finds, perhaps a fault. Raises Unreachable if none does so in time."""
    return have_done(
        cluster, Inquire(dag.dag_id, dag.dag_version_id, inquiry, new_receipt()), seconds
    )


def have_done(cluster: Cluster, job: Inquire | RestoreLog, seconds: float) -> Finding:
    """Add a job and wait for its finding. If nobody has begun it in time, it is withdrawn."""
    with cluster.database.transaction() as db:
        if not workers.list_all(db):
            raise Unreachable(f"That takes the code of {job.dag_id!r}, and no worker is running.")
        poll(db, job)
    cluster.announce_jobs()
    try:
        if finding := wait_for(cluster, job.key, seconds):
            return finding
        raise Unreachable(
            f"That takes the code of {job.dag_id!r}, and no worker has answered in {seconds:g} s."
        )
    finally:
        with suppress(Unreachable), cluster.database.transaction() as db:
            jobs.withdraw(db, job)
            findings.delete(db, job.key)


def wait_for(cluster: Cluster, key: str, seconds: float) -> Finding | None:
    """Return the finding under this key as soon as there is one, or None when the time is up."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE_SECONDS)
        with suppress(Unreachable), cluster.database.connect() as db:
            if finding := findings.lookup(db, key):
                return finding
    return None


def poll(db: sa.Connection, job: Inquire | RestoreLog) -> Finding | None:
    """Return the finding under the job's key, if there is one yet. The first call adds the job."""
    if findings.expect(db, job.key):
        jobs.add(db, job)
    return findings.lookup(db, job.key)


def runs_of(dag_id: str, found: Finding | None) -> tuple[NamedRun, ...]:
    """The runs that a custom timetable has given, unless it failed or was not asked."""
    if found is None:
        raise Conflict(f"DAG {dag_id!r} has just been given another timetable. Try again.")
    if found.fault:
        when = f" after {iso(found.runs[-1].dates.logical_date)}" if found.runs else ""
        raise BadInput(f"The timetable of {dag_id!r} failed{when}: {found.fault}")
    return found.runs
