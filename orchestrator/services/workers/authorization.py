"""What a worker may be handed: only what a claim of its own covers, as that is stored now."""

from typing import NamedTuple

from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.core.permissions import DATABASE_ACCESS, Principal
from orchestrator.protocol.cluster.attempts import Claim
from orchestrator.protocol.cluster.background_jobs import (
    CheckConnection,
    ClaimedJob,
    DagJob,
    JobBody,
    LoadVersion,
    Refresh,
    RunCallbacks,
)
from orchestrator.protocol.cluster.holds import AttemptHold, Hold, JobHold, TriggersHold
from orchestrator.protocol.cluster.previews import LoadPreview
from orchestrator.services.workers.handlers import OpenStore
from orchestrator.store.cluster import coverage, jobs
from orchestrator.store.runs import attempts, watchers

_Jobs = list[JobBody]


class Asker(NamedTuple):
    """The user code that a request comes from."""

    team: str | None  # None in a cluster of one process, which has no teams
    run_pk: int | None = None  # None for a trigger, and for a file that is loading
    dag_id: str | None = None  # of that run
    is_loading: bool = False
    test: CheckConnection | None = None  # if it is a hook that tests a connection
    is_preview: bool = False  # nobody has reviewed it, and anyone may read what it yields

    @property
    def principal(self) -> Principal:
        return DATABASE_ACCESS if self.team is None else Principal.of_team(self.team)


def not_covered(what: str) -> Forbidden:
    return Forbidden(f"This worker holds no claim that covers {what}.")


def asker_of(store: OpenStore, hold: Hold | None) -> Asker:
    """Find whose code a hold stands for. Raises Forbidden unless the worker still holds it."""
    db, sender, asker = store.db, store.sender, None
    match hold:
        case AttemptHold() if found := coverage.team_and_run(db, sender.worker_id, hold):
            asker = Asker(*found)
        case JobHold() if job := jobs.held(db, sender.worker_id, hold):
            team, body = jobs.team_of(db, job), job.decode()
            if isinstance(body, CheckConnection):
                asker = Asker(body.environments[0].team, is_loading=True, test=body)
            elif isinstance(body, LoadPreview):
                asker = Asker(body.team, is_loading=True, is_preview=True)
            elif team and isinstance(body, RunCallbacks):
                asker = Asker(team, body.run_pk, body.run.dag_id)
            elif team:
                asker = Asker(team, is_loading=True)
        case TriggersHold() if coverage.holds_triggers(db, sender.worker_id, hold):
            asker = Asker(hold.team)
        case TriggersHold() if hold.team in watchers.code_held_by(db, sender.worker_id).values():
            asker = Asker(hold.team, is_loading=True)  # as it loads the watchers' files
        case None if sender.is_local:
            asker = Asker(None, is_loading=True)
    if asker is None:
        raise not_covered("that: its work has ended, or has been given up")
    return asker._replace(team=None) if sender.is_local else asker


def writer_of(store: OpenStore, hold: Hold | None) -> Asker:
    """As `asker_of`. No later try of the task can start before this write has committed."""
    if isinstance(hold, AttemptHold):
        attempts.held(store.db, hold, store.sender.worker_id)
    if (asker := asker_of(store, hold)).test:
        raise Forbidden("The test of a connection can change nothing in the cluster.")
    if asker.is_preview:
        raise Forbidden("A preview can change nothing in the cluster.")
    return asker


def instance_of(hold: Hold | None) -> int:
    """The task instance of a hold that `asker_of` has accepted."""
    if not isinstance(hold, AttemptHold):
        raise BadInput("That is possible only in a task's own process.")
    return hold.instance_id


def require_attempt(store: OpenStore, hold: Hold | None) -> Claim:
    """Return an attempt's claim, which then holds until the commit."""
    worker_id = store.sender.worker_id
    claim = attempts.held(store.db, hold, worker_id) if isinstance(hold, AttemptHold) else None
    if claim is None:
        raise not_covered("that task")
    return claim


def require_job(store: OpenStore, hold: JobHold) -> ClaimedJob:
    if (job := jobs.held(store.db, store.sender.worker_id, hold)) is None:
        raise not_covered("that job")
    return job


def require_run(store: OpenStore, pk: int) -> None:
    if store.sender.is_local or pk in coverage.claimed_runs(store.db, store.sender.worker_id).pks:
        return
    if not any(isinstance(job, RunCallbacks) and job.run_pk == pk for job in _jobs(store)):
        raise not_covered("that run")


def require_dag_version(store: OpenStore, dag_version_id: int) -> None:
    if not store.sender.is_local and dag_version_id not in _dag_versions(store, _jobs(store)):
        raise not_covered("that DAG")


def require_version(store: OpenStore, version_id: int) -> None:
    """Refuse a version of a bundle, unless the worker is to run or load its code."""
    if not store.sender.is_local and version_id not in _archives(store):
        raise not_covered("that bundle")


def require_archive(store: OpenStore, digest: str) -> None:
    if digest not in covered_archives(store):
        raise not_covered("that bundle")


def covered_archives(store: OpenStore) -> set[str]:
    return set(_archives(store).values())


def require_loading(store: OpenStore, version_id: int) -> None:
    """Refuse a version of a bundle, unless the worker is to load it. Running it is not enough."""
    if version_id not in _archives(store, loading_only=True):
        raise not_covered("loading that bundle")


def _jobs(store: OpenStore) -> _Jobs:
    return [job.decode() for job in jobs.held_by(store.db, store.sender.worker_id)]


def _dag_versions(store: OpenStore, held: _Jobs) -> set[int]:
    running = coverage.claimed_runs(store.db, store.sender.worker_id).dag_version_ids
    running.update(watchers.code_held_by(store.db, store.sender.worker_id))
    tried = (job.environments[0] for job in held if isinstance(job, CheckConnection))
    running.update(each.dag_version_id for each in tried if each.dag_version_id)
    return running | {job.dag_version_id for job in held if isinstance(job, DagJob)}


def _archives(store: OpenStore, *, loading_only: bool = False) -> dict[int, str]:
    """By id, the digests of the versions that the worker is loading or running."""
    held = _jobs(store)
    return coverage.archives(
        store.db,
        set() if loading_only else _dag_versions(store, held),
        version_ids={job.version_id for job in held if isinstance(job, LoadVersion)},
        bundle_ids={job.bundle_id for job in held if isinstance(job, Refresh)},
    )
