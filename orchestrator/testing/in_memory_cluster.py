"""A cluster in this process's memory, for users' tests: the real services, on SQLite."""

import signal
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.config.settings import DEFAULT_LEASE_SECONDS
from orchestrator.coordinator.engine import Engine
from orchestrator.core import struct_json
from orchestrator.core.scheduling.worker_health import Liveness
from orchestrator.core.spec.dag import DEFAULT_QUEUE, DagSpec, DialectChoice
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.schedule import Custom
from orchestrator.process.channel import as_json
from orchestrator.process.supervisor_client import read_reply
from orchestrator.protocol.cluster.heartbeats import Beat, WorkerIdentity, WorkerStatus
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import ChangeRun, StartRun
from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import AnyQuestion, Question
from orchestrator.protocol.transport import TaskMessage
from orchestrator.services.bundles import activation
from orchestrator.services.workers.service import LocalCluster
from orchestrator.store.bundles import dags
from orchestrator.store.db.columns import current_time
from orchestrator.store.db.sqlite import Sqlite
from orchestrator.store.secrets.cipher import Cipher, new_key
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.task_requests import TaskRequestHandler, refuse_argument, reply_to

T = TypeVar("T")

WORKER = WorkerIdentity("local", "local", "localhost", (DEFAULT_QUEUE,), 1, DEFAULT_LEASE_SECONDS)
_decode_question = struct_json.decoder(AnyQuestion)


class InMemoryCluster:
    """Keeps the Variables, connections and runs of tests, and steps a coordinator when told to.

    It starts no thread, so that a debugger, a mock or a fork finds the process as the test left it.
    Outside a run it is the `Supervisor` of the test's own code.
    """

    def __init__(self) -> None:
        self.database, self.cipher = _UninterruptedSqlite(), Cipher(new_key())
        weakref.finalize(self, self.database.close)
        self._service = LocalCluster(self.database, self.cipher, WORKER.id)
        self.messages: deque[TaskMessage] = deque()  # in place of the broker's queue
        self.restart()
        self.client.call(Beat(WORKER, WorkerStatus.CONSUMING, 1))

    def restart(self) -> None:
        """Forget all but what is stored, after runs were changed behind the coordinator's back."""
        self.client = ClusterClient(self, log_url=lambda *_: "")
        self._engine = Engine(Liveness(), scheduling=False)
        self.messages.clear()

    def step(self, not_before: datetime | None = None) -> None:
        """Have the coordinator do all that it can. `not_before` is for a test that froze time."""
        while True:
            with self.database.transaction() as db:
                now = max(filter(None, (current_time(db), not_before)))
                self.messages += self._engine.step(db, now, 0.0, None).messages
            if not self._engine.has_work():
                return

    def next_wakeup(self) -> datetime | None:
        """When the first task that is up for retry or reschedule may run again."""
        return self._engine.next_timer()

    def register(self, spec: DagSpec) -> None:
        """Store a DAG, in place of any with its id. The coordinator starts no run of it."""
        spec = struct_json.decode(as_json(spec), DagSpec)  # as it would leave a worker
        if isinstance(spec.schedule.timetable, Custom):  # there is no worker to ask it
            spec = replace(spec, schedule=replace(spec.schedule, timetable=None))
        report = LoadReport((replace(spec, starts_paused=False, max_active_runs=0),))
        with self.database.transaction() as db:
            activation.add_local_version(db, spec.dag_id, "", spec.dialect.version, report, {})

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        """Answer as a cluster does, but let a task trigger a DAG that no test has run."""
        if not isinstance(request := requests[-1], StartRun | ChangeRun):
            return self._service.send(requests)
        if isinstance(request, StartRun):
            self._register_if_unknown(request.trigger.dag_id)
        while (answers := self._service.send(requests))[-1] is None:
            self.step()
        return answers

    def _register_if_unknown(self, dag_id: str) -> None:
        with self.database.connect() as db:
            is_known = dags.lookup(db, dag_id) is not None
        if not is_known:
            dialect = DialectChoice(current.dialect(), "a test has triggered it")
            self.register(DagSpec(dag_id=dag_id, file="", dialect=dialect, tasks=()))

    def ask(self, question: Question[T]) -> T:
        return InProcessSupervisor(TaskRequestHandler(self.client, None, is_test=True)).ask(
            question
        )

    def tell(self, notice: Notice) -> None:
        """Only a task has notices to keep."""


class InProcessSupervisor:
    """The `Supervisor` of user code that runs in this process.

    Questions and answers pass as JSON, as they do on a worker, so that the same ones are refused.
    """

    def __init__(
        self, requests: TaskRequestHandler, tell: Callable[[Notice], None] = lambda notice: None
    ) -> None:
        self._requests, self._tell = requests, tell

    def ask(self, question: Question[T]) -> T:
        try:
            received = _decode_question(as_json(question))
        except msgspec.ValidationError as error:
            return read_reply(question, refuse_argument(type(question).__name__, error))
        with _signals_deferred():
            reply = reply_to(received, self._requests.answer)
        return read_reply(question, reply)

    def tell(self, notice: Notice) -> None:
        self._tell(struct_json.decode(as_json(notice), type(notice)))


class _UninterruptedSqlite(Sqlite):
    """SQLAlchemy closes a connection that is interrupted, which in memory would lose everything."""

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with _signals_deferred(), super().connect() as db:
            yield db


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back a timeout or Ctrl-C until the block ends, which a mask cannot among threads."""
    is_main = threading.current_thread() is threading.main_thread()  # where alone handlers run
    numbers = (signal.SIGALRM, signal.SIGINT) if is_main else ()
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in numbers
        if callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in reversed(handlers.items()):
            signal.signal(number, handler)
        for each in caught:
            signal.raise_signal(each)
