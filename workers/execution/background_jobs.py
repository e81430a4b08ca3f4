"""Durable jobs: loading bundles, and callbacks. They never wait for a task's slot."""

import logging
import threading
from collections.abc import Callable

import sqlalchemy as sa

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.services.bundles import activation
from orchestrator.store.bundles import bundles
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.db.database import retry_on_outage
from workers.bundles.file_loading import Loaded
from workers.bundles.refresh import Refreshing
from workers.bundles.version_loading import load_version
from workers.context import Site
from workers.execution.active_attempts import Holdings
from workers.execution.callbacks import Callbacks
from workers.health import Subject, Unwell
from workers.lease import Lease

log = logging.getLogger(__name__)

_THREADS_PER_KIND = 2
_MOST_TRIES = 3
_LONGEST_DELAY = 300.0
_MOST_POSTPONEMENTS = 300  # about a day

Conclusion = Callable[[sa.Connection], None]


class JobRunner:
    def __init__(self, site: Site, me: Callable[[], workers.Identity], lease: Lease) -> None:
        self._site, self._me, self._lease = site, me, lease
        self.holdings = Holdings()
        self._refused: dict[int, Subject] = {}  # by job id
        self._bells: list[threading.Event] = []

    def start(self) -> None:
        for kind in (jobs.LoadVersion, jobs.Refresh, jobs.RunCallbacks) * _THREADS_PER_KIND:
            self._bells.append(bell := threading.Event())
            threading.Thread(
                target=self._serve, args=(kind, bell), name="jobs", daemon=True
            ).start()

    def wake(self) -> None:
        for bell in self._bells:
            bell.set()

    def _serve(self, kind: type[jobs.Body], bell: threading.Event) -> None:
        while bell.wait():
            bell.clear()
            try:
                while self._run_next(kind):
                    pass
            except Exception as error:
                log.error(
                    "A job failed: %s", error, exc_info=not isinstance(error, OrchestratorError)
                )

    def _run_next(self, kind: type[jobs.Body]) -> bool:
        database = self._site.database
        with self.holdings.new() as holding:
            if holding is None or (term := self._lease.term()) is None:
                return False

            def claim() -> jobs.Job | None:
                with database.connect() as db:
                    return jobs.claim(db, kind, self._me(), holding.claim, self._too_much())

            if (job := retry_on_outage(claim)) is None:
                return False
            try:
                conclusion = self._perform(job)
                if self._lease.term() == term:  # else our own guard may have cut it short
                    retry_on_outage(lambda: self._conclude(job, conclusion))
            except Unwell as unwell:
                self._refused[job.id] = unwell.subject
                retry_on_outage(lambda: self._refuse(job))
            finally:
                retry_on_outage(lambda: self._give_back(job))
            return True

    def _too_much(self) -> list[int]:
        """The jobs that this worker has refused, and is still too unwell for."""
        for job_id, subject in self._refused.copy().items():
            if subject not in (self._site.ailments or ()):
                self._refused.pop(job_id, None)
        return list(self._refused.copy())

    def _perform(self, job: jobs.Job) -> Conclusion:
        if job.tries > _MOST_TRIES + 1:  # even giving it up has failed
            return lambda db: None
        site, hopeless = self._site, f"{_MOST_TRIES} workers failed while loading it."
        match body := job.decode():
            case jobs.LoadVersion() if job.tries > _MOST_TRIES:
                error = LoadError(".", None, hopeless)
                return _activate(body.version_id, Loaded(LoadReport(errors=(error,))))
            case jobs.LoadVersion():
                with site.database.connect() as db:
                    version = bundles.version(db, body.version_id)
                loaded = load_version(site, version, give_up=self._is_last_resort(job))
                return _activate(body.version_id, loaded)
            case jobs.Refresh():
                refreshing = Refreshing(site, body)
                if job.tries > _MOST_TRIES:
                    refreshing.fail(hopeless)
                else:
                    refreshing.load(give_up=self._is_last_resort(job))
                return refreshing.conclude
            case jobs.RunCallbacks():
                callbacks = Callbacks(site, body, job.claim)
                can_wait = site.ailments is not None and job.refusals < _MOST_POSTPONEMENTS
                if callbacks.run() or not can_wait:
                    return callbacks.keep_output
                # What keeps the file from loading is often the very thing that they would report.
                delay = min(2.0 * 2 ** min(job.refusals, 16), _LONGEST_DELAY)
                return lambda db: jobs.add_again(db, job, delay)

    def _conclude(self, job: jobs.Job, conclusion: Conclusion) -> None:
        with self._site.database.transaction(notify=True) as db:
            if jobs.finish(db, job):
                conclusion(db)

    def _give_back(self, job: jobs.Job) -> None:
        with self._site.database.connect() as db:
            jobs.give_back(db, job)

    def _refuse(self, job: jobs.Job) -> None:
        with self._site.database.connect() as db:
            jobs.refuse(db, job)

    def _is_last_resort(self, job: jobs.Job) -> bool:
        """Whether as many workers have refused it as there are others. Somebody waits for it."""
        with self._site.database.connect() as db:
            able = workers.list_not_draining(db)
        return job.refusals + 1 >= len([w for w in able if job.queue in w.queues] or able)


def _activate(version_id: int, loaded: Loaded) -> Conclusion:
    return lambda db: activation.finish_load(
        db, version_id, loaded.report, loaded.libraries, loaded.variables_read
    )
