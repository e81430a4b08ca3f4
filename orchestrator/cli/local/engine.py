"""The whole engine in one process, on SQLite: the same coordinator, statements and supervisor."""

import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.bundle.selection import Selection
from orchestrator.cli.local.bundle_copy import BundleCopy
from orchestrator.cli.local.logs import LocalLogs
from orchestrator.cli.output import console
from orchestrator.coordinator.service import Coordinator
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.records import ConnectionRecord
from orchestrator.core.runs.approvals import Approval
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec, Dialect
from orchestrator.core.spec.load_report import FileSurvey, LoadReport
from orchestrator.core.states import RunType, TaskState, TriggeredBy
from orchestrator.core.validation import run_id_for
from orchestrator.protocol.cluster.holds import AttemptHold, JobHold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import Read, StartRun
from orchestrator.protocol.cluster.triggers import ReportWatcherEvent
from orchestrator.protocol.questions import DescribeDag, TriggerRun
from orchestrator.services.bundles import activation
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.services.workers.service import LocalCluster
from orchestrator.stats import options as metrics_options
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import pools
from orchestrator.store.db.sqlite import Sqlite
from orchestrator.store.runs import approvals, instances, runs
from orchestrator.store.secrets import cipher, connections, variables
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.terminal_answers import TerminalAnswers
from workers.bundles.environments import Environments
from workers.bundles.provisioner import Provisioner
from workers.context import WorkerContext
from workers.execution.attempt import AttemptResult
from workers.execution.inquiries import find_out
from workers.loading.dag_files import LoadedBundle, load_files, survey
from workers.local_transport import LocalTransport
from workers.sandbox.sandbox import FOREVER, Preload, Sandbox
from workers.worker import Worker, new_identity


class LocalEngine:
    """A coordinator and a worker on threads of this process. It is that worker's `ClusterApi`."""

    def __init__(
        self,
        sandbox: Sandbox,
        home: Path,
        folder: Path,
        selection: Selection,
        dialect: Dialect | None,
        slots: int,
        install: bool,
    ) -> None:
        """`folder` is an empty one that it may fill, and that it deletes as it closes."""
        self._dialect = dialect
        self._environments = (
            Environments(home / "cache" / "environments", console.say) if install else None
        )
        self._python = Preload().python
        self._folder, self._copies = folder, [BundleCopy(folder / "bundle", selection, home)]
        self._home = home
        self.database = Sqlite(folder / "run.db")
        self.logs = LocalLogs(self.database, home / "runs", self._with_own_paths)
        self._cipher = cipher.Cipher(cipher.new_key())
        identity = new_identity("local", (), slots, FOREVER)
        self._service = LocalCluster(self.database, self._cipher, identity.id)
        cluster = ClusterClient(self, self.logs.url)
        provisioner = Provisioner(cluster, lambda code: Path(code.root), lambda *_: self._python)
        self._context = WorkerContext(
            cluster, sandbox, provisioner, console.say, gives_work_back=False, adapt=_for_one_run
        )
        self.worker = Worker(self._context, identity, self)
        self._answers = TerminalAnswers()
        self._known: set[str] = set()
        self._searching = threading.Lock()
        self._searched_root = False
        self._stop = threading.Event()
        self._transport = LocalTransport(self.worker)
        self._close_metrics: Callable[[], None] = lambda: None
        self.after_watcher_event: Callable[[], None] = lambda: None

    def add_settings(
        self, values: Mapping[str, tuple[str, str | None]], records: Iterable[ConnectionRecord]
    ) -> None:
        with self.database.transaction() as db:
            for key, (value, description) in values.items():
                variables.put(db, self._cipher, key, value, description)
            for record in records:
                connections.put(db, self._cipher, record, overwrite=True)

    def install(self, *, upgrade: bool) -> Exception | None:
        """Install the requirements. Returns the error that kept them out, if any."""
        try:
            if self._environments:
                if upgrade:
                    self._environments.forget(self._copies[0].root)
                self._python = self._environments.python_for(self._copies[0].root)
        except (BadInput, Unreachable, OSError) as error:
            return error
        return None

    def load(self, target: str) -> LoadedBundle:
        copy = self._copies[-1]
        copy.note_contents()
        self._searched_root |= target == "."
        loaded = load_files(self._context, copy.root, target, self._python, self._dialect, {})
        errors = tuple(map(copy.with_hint, loaded.report.errors))
        loaded.report = replace(loaded.report, errors=errors)
        return loaded

    def survey(self, target: str) -> dict[str, FileSurvey]:
        return survey(self._context, self._copies[0].root, target, self._python, self._dialect)

    def register(self, loaded: LoadedBundle) -> None:
        specs = tuple(spec for spec in loaded.report.dags if spec.dag_id not in self._known)
        with self.database.transaction() as db:
            name, root = f"part {len(self._known)}", str(self._copies[-1].root)
            activation.add_local_version(
                db, name, root, self._dialect, LoadReport(specs), loaded.libraries
            )
            for name, slots in _pools_of(specs).items():
                earlier = pools.sizes(db).get((name, None), 0)
                pools.put(db, pools.Pool(name, max(slots, earlier), None))
        self._known.update(spec.dag_id for spec in specs)
        self.worker.add_queues(task.queue for spec in specs for task in spec.tasks)

    def send(self, requests: Sequence[Request[Any]]) -> list[Any]:
        """Answer as a cluster does, once any DAG that a task names has been loaded."""
        for request in requests:
            match request:
                case StartRun(trigger=TriggerRun(dag_id)) | Read(
                    DescribeDag(dag_id), AttemptHold() | JobHold()
                ):
                    self._load_if_unknown(dag_id)
        answers = self._service.send(requests)
        if any(isinstance(request, ReportWatcherEvent) for request in requests):
            self.after_watcher_event()
        return answers

    def _load_if_unknown(self, dag_id: str) -> None:
        """Load the other files of the root, once, to look for a DAG."""
        with self._searching:
            if dag_id not in self._known and not self._searched_root:
                self._searched_root, first = True, self._copies[0].selection
                if not first.whole_root:  # on a cluster it would be another bundle
                    self._copies.append(
                        BundleCopy(self._folder / "root", first.widened(), self._home)
                    )
                self.register(self.load("."))

    def _with_own_paths(self, log: bytes) -> bytes:
        for copy in self._copies:
            log = copy.with_own_paths(log)
        return log

    def trigger(
        self,
        dag_id: str,
        date: datetime | None,
        conf: Mapping[str, Any] | None,
        *,
        no_date: bool = False,
    ) -> runs.Run:
        request = RunRequest(
            run_id=run_id_for(RunType.MANUAL, date) if date else None,
            logical_date=date or (Dated.NEVER if no_date else Dated.NOW),
            conf=conf,
            triggered_by=TriggeredBy.CLI,
        )
        with self.database.connect() as db:
            inquiry = triggering.inquiry_for(db, dag := dags.get(db, dag_id), request)
        found = find_out(self._context, dag_id, dag.dag_version_id, inquiry) if inquiry else None
        with self.database.transaction(notify=True) as db:
            return triggering.trigger(db, dag_id, request, found)

    def start(self) -> None:
        if metrics_options.are_on():
            from orchestrator.coordinator.metrics_reporter import MetricsReporter

            reporter = MetricsReporter(self.database)
            reporter.report()
            self._close_metrics = reporter.close
        self.worker.set_consuming(True)
        self.worker.start()
        coordinator = Coordinator(self.database, self._transport, scheduling=False)
        threading.Thread(target=coordinator.serve, args=(self._stop,), daemon=True).start()

    def run_alone(self, run: runs.Run, task_id: str, map_index: int) -> AttemptResult:
        """Run one attempt of one task, with no coordinator. It goes on from an earlier one."""
        with self.database.transaction() as db:
            (instance,) = instances.load(db, run.pk) or [Instance(task_id, map_index)]
            instance.state, instance.token = TaskState.QUEUED, "test"
            instances.save(db, run.pk, [instance], run.info.run_after)
        if not instance.tries:
            self.worker.start()
        return self.worker.run(instance.id, "test", test_mode=True)

    def open_approvals(self) -> list[Approval]:
        """The requests of the tasks that have begun to wait."""
        with self.database.connect() as db:
            return approvals.list_open(db, only_waiting=True)

    def answer(self, waiting: Sequence[Approval], seconds: float = 0) -> None:
        """Ask the user, and store a reply if one comes within `seconds`."""
        if found := self._answers.step(waiting, datetime.now(UTC), seconds):
            with self.database.transaction(notify=True) as db:
                approvals.settle(db, *found)

    def close(self) -> None:
        self._stop.set()
        self._transport.close()
        self.worker.abort("interrupted")
        self.worker.finish()
        self._close_metrics()
        if all([copy.write_back() for copy in self._copies]):  # noqa: C419
            shutil.rmtree(self._folder, ignore_errors=True)
        self.logs.close()


def _for_one_run(spec: DagSpec) -> DagSpec:
    """Unpause a DAG, and keep its sensors from filling a guessed pool that others need."""
    tasks = (replace(t, pool=DEFAULT_POOL) if t.waits_in_slot else t for t in spec.tasks)
    return replace(spec, tasks=tuple(tasks), starts_paused=False)


def _pools_of(specs: Iterable[DagSpec]) -> dict[str, int]:
    """Give each pool the smallest size that works, as the real one is unknown here."""
    sizes: dict[str, int] = {}
    for task in (task for spec in specs for task in spec.tasks if task.pool != DEFAULT_POOL):
        sizes[task.pool] = max(task.pool_slots, sizes.get(task.pool, 1))
    return sizes
