"""The job that runs a DAG's callbacks, or those that a dead attempt owes."""

import sqlalchemy as sa

from orchestrator.protocol.jobs import Callback
from orchestrator.protocol.notices import Notice, Outcome
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import logs, runs
from orchestrator.supervision.task_log import TaskLog
from orchestrator.supervision.task_requests import Desk
from workers.context import Site
from workers.execution.process_start import fall_ill, start_process
from workers.sandbox.supervisor import NeverStarted, supervise


class Callbacks:
    def __init__(self, site: Site, owed: jobs.RunCallbacks, claim: str) -> None:
        self._site, self._owed, self._claim = site, owed, claim
        with site.database.connect() as db:
            self._run = runs.lookup(db, owed.run.dag_id, owed.run.run_id)
        self._desk = Desk(site, self._run)
        self._log = TaskLog(self._desk.masker)
        self._has_loaded = True

    def run(self) -> bool:
        """False if their file did not load. Raises Unwell if no process could start."""
        site, owed = self._site, self._owed
        if self._run:  # else it has been deleted
            source, child = start_process(site, owed.dag_version_id)
            job = Callback(
                source,
                owed.run,
                owed.task,
                owed.reason,
                site.log_url(owed.run, owed.task),
                owed.missed_sla,
            )
            try:
                supervise(site.sandbox, child, job, self)
            except NeverStarted as error:
                raise fall_ill(site, owed.dag_version_id, error) from error
        self._log.close()
        return self._has_loaded

    def keep_output(self, db: sa.Connection) -> None:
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
        self._has_loaded &= not isinstance(notice, Outcome)

    def tick(self) -> None:
        pass
