"""The whole engine in one process, on SQLite: the same coordinator, statements and supervisor."""

import shutil
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.cli.local.bundle_copy import BundleCopy, BundleFiles
from orchestrator.cli.local.logs import LocalLogs
from orchestrator.cli.local.settings_used import SettingsUsed
from orchestrator.cli.output import console
from orchestrator.coordinator.service import Coordinator
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.records import AssetEvent, ConnectionRecord, RunInfo
from orchestrator.core.runs.approvals import Approval
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import DEFAULT_POOL, DagSpec, Dialect, DialectChoice
from orchestrator.core.spec.load_report import FileSurvey, LoadReport
from orchestrator.core.spec.schedule import RunDates
from orchestrator.core.states import RunType, TaskState, TriggeredBy
from orchestrator.core.validation import run_id_for
from orchestrator.protocol.cluster.holds import AttemptHold, JobHold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import Read, StartRun
from orchestrator.protocol.cluster.triggers import ReportWatcherEvent
from orchestrator.protocol.jobs import Mode
from orchestrator.protocol.questions import DescribeDag, TriggerRun
from orchestrator.services.bundles import activation
from orchestrator.services.runs import new_runs, triggering
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.services.workers.service import LocalCluster
from orchestrator.stats import options as metrics_options
from orchestrator.store import events
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import pools
from orchestrator.store.db.sqlite import Sqlite
from orchestrator.store.runs import adopted_history, approvals, assets, instances, results, runs
from orchestrator.store.runs.results import TaskResult
from orchestrator.store.secrets import cipher, connections, variables
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.terminal_answers import TerminalAnswers
from workers.bundles import requirement_locks
from workers.bundles.environments import Environments, requirements_of
from workers.bundles.provisioner import Provisioner
from workers.context import WorkerContext
from workers.execution.attempt import AttemptResult
from workers.execution.inquiries import find_out
from workers.loading.dag_files import LoadedBundle, load_files, survey
from workers.local_transport import LocalTransport
from workers.sandbox.preloads import Preload
from workers.sandbox.sandbox import FOREVER, Sandbox
from workers.worker import Worker, new_identity

Answerer = Callable[[Request[Any]], Any]


class LocalEngine:
    """A coordinator and a worker on threads of this process. It is that worker's `ClusterApi`."""

    def __init__(
        self,
        sandbox: Sandbox,
        home: Path,
        folder: Path,
        files: BundleFiles,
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
        self.folder, self.selection, self._copies = folder, files.selection, [files]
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
        self._has_started = False
        self.after_watcher_event: Callable[[], None] = lambda: None
        # Takes a request and the engine's own way to answer it, for a task that runs by itself.
        self.detour: Callable[[Request[Any], Answerer], Any] = lambda request, own: own(request)
        self.settings = SettingsUsed()

    def add_settings(
        self, values: Mapping[str, tuple[str, str | None]], records: Iterable[ConnectionRecord]
    ) -> None:
        with self.database.transaction() as db:
            for key, (value, description) in values.items():
                variables.put(db, self._cipher, key, value, description)
            for record in records:
                connections.put(db, self._cipher, record, overwrite=True)

    def install(self, *, upgrade: bool, lock: str | None = None) -> Exception | None:
        """Install the requirements, as `lock` has them if it is theirs.

        Returns the error that kept them out, if any.
        """
        root = self._copies[0].root
        try:
            if self._environments:
                if upgrade:
                    self._environments.forget(root)
                wanted = requirements_of(root) if lock and not upgrade else None
                fits = lock and wanted and requirement_locks.is_for(lock, wanted)
                self._python = self._environments.python_for(root, lock if fits else None)
        except (BadInput, Unreachable, OSError) as error:
            return error
        return None

    def load(
        self,
        target: str,
        earlier: Mapping[str, tuple[str, DialectChoice]] = {},
        only: Collection[str] | None = None,
    ) -> LoadedBundle:
        """The arguments are those of `load_files`."""
        copy = self._copies[-1]
        copy.note_contents()
        self._searched_root |= target == "."
        loaded = load_files(
            self._context, copy.root, target, self._python, self._dialect, earlier, only=only
        )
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
        if len(requests) == 1:  # as each of user code's comes
            return [self.detour(requests[0], self.answer_one)]
        return self._service.send(requests)

    def answer_one(self, request: Request[Any]) -> Any:
        """Answer as a cluster does, once any DAG that a task names has been loaded."""
        match request:
            case StartRun(trigger=TriggerRun(dag_id)) | Read(
                DescribeDag(dag_id), AttemptHold() | JobHold()
            ):
                self._load_if_unknown(dag_id)
        (answer,) = self._service.send([request])
        self.settings.note(request, answer)
        if isinstance(request, ReportWatcherEvent):
            self.after_watcher_event()
        return answer

    def _load_if_unknown(self, dag_id: str) -> None:
        """Load the other files of the root, once, to look for a DAG."""
        with self._searching:
            if dag_id not in self._known and not self._searched_root:
                self._searched_root, first = True, self.selection
                if not first.whole_root:  # on a cluster it would be another bundle
                    self._copies.append(
                        BundleCopy(self.folder / "root", first.widened(), self._home)
                    )
                self.register(self.load("."))

    def own_paths_in(self, text: str) -> str:
        return self._copies[0].own_paths_in(text)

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

    def add_run(
        self, info: RunInfo, tasks: Sequence[TaskResult], updates: Iterable[AssetEvent] = ()
    ) -> runs.Run:
        """Queue a run that has begun elsewhere, with its tasks and the updates that started it."""
        dates = RunDates(info.logical_date, info.interval, info.run_after)
        origin = runs.Origin(info.triggered_by or TriggeredBy.CLI, info.triggering_user, info.note)
        with self.database.transaction(notify=True) as db:
            version = dags.get(db, info.dag_id).dag_version_id
            spec = dags.spec(db, version)
            pk = new_runs.create(
                db, spec, version, info.run_id, dates, info.run_type, origin, info.conf
            )
            assert pk is not None
            results.add(db, pk, tasks)
            adopted_history.deliver(db, info.dag_id, [assets.add(db, each) for each in updates], pk)
            events.add(db, events.Kind.RUN_QUEUED, dag_id=info.dag_id)
            return runs.by_pk(db, pk)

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

    def run_alone(self, run: runs.Run, task_id: str, map_index: int, mode: Mode) -> AttemptResult:
        """Run one attempt of one task, with no coordinator. It goes on from an earlier one."""
        with self.database.transaction() as db:
            (instance,) = instances.load(db, run.pk) or [Instance(task_id, map_index)]
            instance.state, instance.token = TaskState.QUEUED, "test"
            instances.save(db, run.pk, [instance], run.info.run_after)
        if not self._has_started:
            self._has_started = True
            self.worker.start()
        return self.worker.run(instance.id, "test", mode=mode)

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
            shutil.rmtree(self.folder, ignore_errors=True)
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
