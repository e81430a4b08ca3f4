"""Reading the log of one try of a task: page by page, as text to search, or all of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.core.errors import NotFound, Unreachable
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.log_blocks import Level
from orchestrator.core.reporting.log_text import LogText
from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.protocol.cluster.interface import new_receipt
from orchestrator.protocol.cluster.remote_logs import LogPage, RestoreLog
from orchestrator.protocol.inquiries import LoggedTry
from orchestrator.protocol.links import airflow_log_page
from orchestrator.services import inquiries
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import attempts, instances, logs, remote_logs, runs
from orchestrator.store.runs.remote_logs import RemoteLog

_EMPTY = LogPage(b"", 0, False)
_RESTORE_SECONDS = 50


class TaskLog(NamedTuple):
    """The log of one try, which has been found and not yet read."""

    row: instances.Row | None  # None while the run has not started
    attempt: int  # 0 if none was named and none has started
    tries: Sequence[attempts.PastAttempt] = ()  # all of its task instance
    is_cut: bool = False  # its middle is only in the remote store
    is_restored: bool = False  # it is read from a copy of what the remote store has
    trouble: str | None = None  # why it is not whole, if the remote store should have it
    in_airflow: str | None = None  # the address of its page there, if that is where it ran

    @property
    def stored_as(self) -> tuple[int, int]:
        assert self.row
        own = self.row.id, self.attempt
        return remote_logs.restored_writer(*own)[:2] if self.is_restored else own

    @property
    def copy(self) -> str:
        """Which copy is read. An offset in one means nothing in another."""
        return "restored" if self.is_restored else "cut" if self.is_cut else "stored"

    @property
    def own_try(self) -> attempts.PastAttempt | None:
        return next((past for past in self.tries if past.number == self.attempt), None)

    @property
    def failure(self) -> attempts.PastAttempt | None:
        """Its try, if that has failed."""
        return own if (own := self.own_try) and own.outcome == TaskState.FAILED else None

    @property
    def has_begun(self) -> bool:
        return self.row is not None and 0 < self.attempt <= self.row.tries

    @property
    def has_ended(self) -> bool:
        """Whether the try will print no more."""
        if (row := self.row) is None:
            return False
        is_over = row.claim is None and row.state in (*FINAL_STATES, TaskState.UP_FOR_RETRY)
        return is_over or self.attempt < row.tries


def find(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    attempt: int | None,
    *,
    must_exist: bool = False,
    whole: bool = False,
    reads_on: bool = False,
) -> TaskLog:
    """Find the log of a try, by default the latest. The functions below read what this allows.

    A try that has not begun has an empty log, unless it `must_exist`. A worker brings back from
    the remote store a log that was deleted here or, for `whole`, one that was cut; but not for
    someone who `reads_on` in what there is.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        run = find_run(db, caller, dag_id, run_id)
        row = find_instance(cluster, db, run, task_id, map_index)
        tries = row.tries if row else 0
        remote = remote_logs.lookup(db, row.id, attempt or tries) if row else None
        history = attempts.history(db, row) if row else ()
    if must_exist and attempt and attempt > tries:
        raise NotFound(f"{task_id!r} has had {tries} tries, so there is no try {attempt}.")
    log = TaskLog(row, attempt or tries, history)
    if row and run.adopted_from and 0 < log.attempt <= (row.adopted_tries or 0):
        ids = (dag_id, run.info.run_id, task_id, map_index, log.attempt)
        return log._replace(in_airflow=airflow_log_page(run.adopted_from, *ids))
    if not (row and remote and remote.path and remote.kept != "all"):
        return log
    log = log._replace(is_cut=remote.kept == "ends")
    if (log.is_cut and not whole) or (reads_on and not remote.is_restored):
        return log
    with cluster.database.transaction() as db:
        remote_logs.keep_restored(db, row.id, log.attempt, current_time(db))
    trouble = None if remote.is_restored else _restore(cluster, run, row, remote)
    return (
        log._replace(trouble=trouble) if trouble else log._replace(is_restored=True, is_cut=False)
    )


def _restore(cluster: Cluster, run: runs.Run, row: instances.Row, remote: RemoteLog) -> str | None:
    """Have a worker fetch a log. Returns why that has failed, if it has."""
    info = run.info
    logged = LoggedTry(
        row.id, info.run_id, row.task_id, row.map_index, remote.attempt, info.order_date
    )
    job = RestoreLog(info.dag_id, run.dag_version_id, logged, remote.path or "", new_receipt())
    try:
        fault = inquiries.have_done(cluster, job, _RESTORE_SECONDS).fault
    except Unreachable as error:
        fault = str(error)
    return fault and f"{remote.path} could not be read from the remote store. {fault}"


def read_page(cluster: Cluster, log: TaskLog, after: int) -> LogPage:
    """Read on from the cursor of an earlier page, or from 0."""
    if log.row is None:
        return _EMPTY
    if log.in_airflow:
        return LogPage(b"", after, False) if after else _pointer_to(log.in_airflow)
    with cluster.database.connect() as db:
        page = logs.read(db, *log.stored_as, after)
    return page if after else _with_trouble(page, log)


def open_text(
    cluster: Cluster, log: TaskLog, least: Level = Level.DEBUG, search: str = ""
) -> LogText:
    """Open a log for paging and searching. No connection is held between two reads."""

    def read(start: int, end: int) -> bytes:
        with cluster.database.connect() as db:
            return logs.read_between(db, *log.stored_as, start, end)

    with cluster.database.connect() as db:
        size = logs.size_of(db, *log.stored_as) if log.row else 0
    reason = log.failure.reason if log.failure else None
    return LogText(read, size, reason=reason or "", least=least, search=search)


def _pointer_to(address: str) -> LogPage:
    return LogPage(f"This try ran in Airflow, which has its log: {address}\n".encode(), 1, False)


def _with_trouble(page: LogPage, log: TaskLog) -> LogPage:
    note = f"--- {log.trouble} ---\n".encode() if log.trouble else b""
    return page._replace(data=note + page.data)


def stream(cluster: Cluster, log: TaskLog) -> Iterator[bytes]:
    """Yield the whole log. No connection is held while a slow reader takes a page."""
    page = LogPage(b"", 0, True)
    while page.full:
        page = read_page(cluster, log, page.cursor)
        yield page.data
