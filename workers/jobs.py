"""Durable jobs: loading submitted bundles, and callbacks. They never wait for a task's slot."""

import logging
import threading
from collections.abc import Callable

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, OrchestratorError
from orchestrator.core.protocol import AnyQuestion, Callback, Notice
from orchestrator.core.spec import LoadError, LoadReport
from orchestrator.store import activation, bundles, dags, jobs, logs, runs
from orchestrator.store.database import patiently
from workers.desk import Desk
from workers.environments import REQUIREMENTS
from workers.holdings import Holdings
from workers.lease import Lease
from workers.loading import Loaded, load
from workers.site import Site
from workers.supervision import supervise
from workers.task_log import TaskLog

log = logging.getLogger(__name__)

_THREADS_PER_KIND = 2
_MOST_TRIES = 3

Conclusion = Callable[[sa.Connection], None]


class JobRunner:
    def __init__(self, site: Site, worker_id: str, lease: Lease) -> None:
        self._site, self._worker_id, self._lease = site, worker_id, lease
        self.holdings = Holdings()
        self._bells: list[threading.Event] = []

    def start(self) -> None:
        for kind in (jobs.LoadVersion, jobs.RunCallbacks) * _THREADS_PER_KIND:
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
                    return jobs.claim(db, kind, self._worker_id, holding.claim)

            if (job := patiently(claim)) is None:
                return False
            try:
                conclusion = self._perform(job)
                if self._lease.term() == term:  # else our own guard may have cut it short
                    patiently(lambda: self._conclude(job, conclusion))
            finally:
                patiently(lambda: self._give_back(job))
            return True

    def _perform(self, job: jobs.Job) -> Conclusion:
        if job.tries > _MOST_TRIES + 1:  # even giving it up has failed
            return lambda db: None
        match body := job.decode():
            case jobs.LoadVersion() if job.tries > _MOST_TRIES:
                error = LoadError(".", None, f"{_MOST_TRIES} workers failed while loading it.")
                return _activate(body.version_id, Loaded(LoadReport(errors=(error,))))
            case jobs.LoadVersion():
                return _activate(body.version_id, self._load(body.version_id))
            case jobs.RunCallbacks():
                return _Callbacks(self._site, body, job.claim).run()

    def _conclude(self, job: jobs.Job, conclusion: Conclusion) -> None:
        with self._site.database.transaction(ring=True) as db:
            if jobs.finish(db, job):
                conclusion(db)

    def _give_back(self, job: jobs.Job) -> None:
        with self._site.database.connect() as db:
            jobs.give_back(db, job)

    def _load(self, version_id: int) -> Loaded:
        site = self._site
        with site.database.connect() as db:
            version = bundles.version(db, version_id)
            current = dags.list_all(db, version.bundle_id)
        earlier = {
            dag.dag_id: (dag.summary.file, dag.dialect)
            for dag in current
            # A guess that waits for a person has run nothing, so it need not be kept to.
            if dag.present and not (dag.dialect.guessed and dag.summary.guess_picks_dates)
        }
        root = site.code.root_of(version.code)
        try:
            python = site.code.python_for(root)
        except BadInput as error:
            return Loaded(LoadReport(errors=(LoadError(REQUIREMENTS, None, str(error)),)))
        return load(site, root, version.code.target, python, version.code.dialect, earlier)


def _activate(version_id: int, loaded: Loaded) -> Conclusion:
    return lambda db: activation.conclude(
        db, version_id, loaded.report, loaded.libraries, loaded.variables_read
    )


class _Callbacks:
    def __init__(self, site: Site, owed: jobs.RunCallbacks, claim: str) -> None:
        self._site, self._owed, self._claim = site, owed, claim
        with site.database.connect() as db:
            self._run = runs.lookup(db, owed.run.dag_id, owed.run.run_id)
        self._desk = Desk(site, self._run)
        self._log = TaskLog(self._desk.masker)

    def run(self) -> Conclusion:
        site, owed = self._site, self._owed
        if self._run:  # else it has been deleted
            source, image = site.code.prepare(owed.dag_version_id)
            job = Callback(
                source,
                owed.run,
                owed.task,
                owed.reason,
                site.log_url(owed.run, owed.task),
                owed.missed_sla,
            )
            supervise(site.sandbox, site.sandbox.spawn(image), job, self)
        self._log.close()
        return self._keep_output

    def _keep_output(self, db: sa.Connection) -> None:
        owed, chunks = self._owed, self._log.unstored()
        if owed.task and owed.instance_id:
            logs.append(db, logs.Writer(owed.instance_id, owed.task.tries, self._claim), chunks)
        elif text := b"".join(chunks.values()).decode(errors="replace").rstrip():
            self._site.echo(f"Callbacks of {owed.run.dag_id}, {owed.run.run_id}:\n{text}")

    def output(self, data: bytes) -> None:
        self._log.write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._desk.answer(question)

    def notice(self, notice: Notice) -> None:
        pass

    def tick(self) -> None:
        pass
