"""Calling listeners. One that raises or hangs changes nothing, and the next is still called."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from orchestrator.authoring import current
from orchestrator.authoring.assets.definitions import Asset, AssetAlias, AssetRef, Dataset
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_instance import RuntimeTaskInstance, TaskInstance
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowTaskTerminated, AirflowTaskTimeout
from orchestrator.authoring.states import task_state
from orchestrator.config import settings
from orchestrator.core import limits
from orchestrator.core.records import AssetUpdate
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.load_report import LoadError
from orchestrator.core.states import RunState, TaskState
from orchestrator.protocol.jobs import Callback
from orchestrator.protocol.listeners import RUN_HOOKS, TASK_HOOKS, AssetNews, StateChange
from orchestrator.protocol.notices import TimeLimit
from orchestrator.protocol.questions import Redact
from orchestrator.runtime.execution.quiet import silenced
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import user_traceback

if TYPE_CHECKING:
    from orchestrator.authoring.extensions.listeners import ListenerManager

_REGISTRY = "orchestrator.authoring.extensions.listeners"
_CALLERS = ("orchestrator.", "pluggy.")
_FOR_LISTENERS = TimeLimit(limits.CALLBACK_SECONDS, "its listeners did not end in time")


class TaskRunnerMarker:
    """The `component` of the lifecycle hooks in an attempt of Airflow 3."""


class TaskCommandMarker:
    """The same in Airflow 2."""


class ListenerJob:
    """The `component` in a process that tells of a run, or of a task that has no process."""


class Listeners:
    """The listeners of this process."""

    def __init__(self, manager: "ListenerManager") -> None:
        self._manager = manager
        self._is_airflow_2 = current.dialect() is Dialect.AIRFLOW_2

    @classmethod
    def find(cls) -> "Listeners | None":
        """Return them, if there are any. A process without any is spared the import of pluggy."""
        manager = _REGISTRY in sys.modules and sys.modules[_REGISTRY].manager_if_used()
        return cls(manager) if manager and not current.is_replay() else None

    def _listeners_of(self, hook: str) -> list[Any]:
        Listeners.find()  # as the task may have removed the worker's
        return self._manager.listeners_of(hook)

    def listen_for(self, hook: str) -> bool:
        return bool(self._listeners_of(hook))

    def call(self, hook: str, **arguments: Any) -> None:
        for listener in self._listeners_of(hook):
            self._call_one(listener, hook, **arguments)

    def task_running(self, ti: TaskInstance) -> None:
        self._of_task("on_task_instance_running", ti, TaskState.QUEUED)

    def task_ended(self, ti: TaskInstance, state: TaskState, error: Any) -> None:
        self._of_task(TASK_HOOKS[state], ti, TaskState.RUNNING, error)

    def assets_changed(
        self, updates: Sequence[AssetUpdate], ti: TaskInstance | None = None
    ) -> None:
        from orchestrator.authoring.extensions.listeners import AssetEvent

        old = self._listeners_of("on_dataset_changed") if self._is_airflow_2 else []
        source: tuple[Any, Any, Any, int] = (
            (ti.dag_id, ti.task_id, ti.run_id, ti.map_index) if ti else (None, None, None, -1)
        )
        for update in updates:
            asset = self._of_asset("changed", update)
            aliases = [AssetAlias(name) for name in update.aliases]
            event = AssetEvent(asset, json.loads(update.extra), *source, aliases)
            for listener in self._listeners_of("on_asset_event_emitted"):
                if listener not in old:
                    self._call_one(listener, "on_asset_event_emitted", asset_event=event)

    def assets_created(self, assets: Sequence[AssetUpdate]) -> None:
        for each in assets:
            self._of_asset("created", each)

    def _of_asset(self, what: str, update: AssetUpdate) -> Asset:
        """Call an asset's hook. A listener that has both its names is called by the file's."""
        current.supervisor().tell(_FOR_LISTENERS)
        declared = AssetRef(uri=update.uri).resolve()
        kind = Dataset if self._is_airflow_2 else Asset
        asset = kind(name=update.name, uri=update.uri, group=declared.group, extra=declared.extra)
        called: list[Any] = []
        for word in ("dataset", "asset") if self._is_airflow_2 else ("asset", "dataset"):
            for listener in self._listeners_of(hook := f"on_{word}_{what}"):
                if listener not in called:
                    called.append(listener)
                    self._call_one(listener, hook, **{word: asset})
        return asset

    def state_changed(self, run: DagRun, change: StateChange, log_url: str) -> None:
        if change.task:
            ti = TaskInstance.from_info(change.task, run)
            ti.log_url = log_url
            self._of_task(change.hook, ti, change.previous, change.message)
        else:
            is_bare = self._is_airflow_2 and change.message in ("started", "timed_out")
            self.call(change.hook, dag_run=run, msg="" if is_bare else change.message)

    def _of_task(
        self, hook: str, ti: TaskInstance, previous: TaskState | None, error: Any = None
    ) -> None:
        from orchestrator.airflow_compat.shims.database import Session

        for listener in self._listeners_of(hook):
            # Providers are told that this is Airflow 3, and so are called as it would.
            as_in_3 = not self._is_airflow_2 or _module_of(listener).startswith(
                "airflow.providers."
            )
            if as_in_3 or hook != TASK_HOOKS[TaskState.SKIPPED]:
                self._call_one(
                    listener,
                    hook,
                    previous_state=previous and task_state(previous),
                    task_instance=RuntimeTaskInstance.of(ti) if as_in_3 and ti._context else ti,
                    error=error,
                    session=Session(),
                )

    def _call_one(self, listener: Any, hook: str, **arguments: Any) -> None:
        try:
            seconds = settings.listener_seconds()
            message = f"It was still running after {seconds:g} s ({settings.LISTENER_SECONDS})."
            with alarm(seconds, partial(AirflowTaskTimeout, message)):
                self._manager.call(listener, hook, **arguments)
        except (KeyboardInterrupt, AirflowTaskTerminated):
            raise
        except BaseException as error:
            name = f"{hook} of the listener {_module_of(listener)}"
            log_failure(f"{name} failed, which changes nothing.\n{_without_pluggy(error)}")


def _without_pluggy(error: BaseException) -> str:
    """Format an error from the listener's own frame on."""
    step = error.__traceback__
    while (
        step and step.tb_next and step.tb_frame.f_globals.get("__name__", "").startswith(_CALLERS)
    ):
        step = step.tb_next
    return user_traceback(error.with_traceback(step))


def _module_of(listener: Any) -> str:
    return str(getattr(listener, "__module__", None) or getattr(listener, "__name__", listener))


def tell_of_start(component: object) -> None:
    """Call `on_starting`, before a DAG file is loaded."""
    if listeners := Listeners.find():
        current.supervisor().tell(_FOR_LISTENERS)
        listeners.call("on_starting", component=component)
        current.supervisor().tell(TimeLimit(limits.LOAD_SECONDS, "its file did not load in time"))


def tell_of_stop(component: object) -> None:
    if listeners := Listeners.find():
        with suppress(AirflowTaskTerminated):
            listeners.call("before_stopping", component=component)


def attempt_component() -> object:
    return TaskCommandMarker() if current.dialect() is Dialect.AIRFLOW_2 else TaskRunnerMarker()


@contextmanager
def _job_lifecycle() -> Iterator[None]:
    tell_of_start(component := ListenerJob())
    yield
    tell_of_stop(component)


def run_listeners(job: Callback, load_dag: Callable[[], DAG]) -> None:
    """Run a job's calls. They are made without the DAG if its file does not load."""
    with _job_lifecycle():
        try:
            with silenced():
                dag = load_dag()
        except Exception as error:
            dag = None
            log_failure(f"The listeners are called without the DAG. {error}")
        for change in job.changes:
            current.supervisor().tell(_FOR_LISTENERS)
            if listeners := Listeners.find():
                listeners.state_changed(DagRun.from_info(job.run, dag), change, job.log_url)


def tell_of_assets(news: AssetNews, load_file: Callable[[], object]) -> None:
    """Run a job's calls. The DAG file is loaded for the group and the extra that it declares."""
    with _job_lifecycle():
        with suppress(Exception, SystemExit), silenced():
            load_file()
        if listeners := Listeners.find():
            listeners.assets_created(news.created)
            listeners.assets_changed(news.changed)


def tell_of_load_errors(file: str, errors: Sequence[LoadError], *, is_new: bool) -> None:
    """Call the hook for a DAG file that has failed to load in this process."""
    hook = "on_new_dag_import_error" if is_new else "on_existing_dag_import_error"
    if (listeners := Listeners.find()) and listeners.listen_for(hook):
        lines = (f"{e.file}{f', line {e.line}' if e.line else ''}: {e.message}" for e in errors)
        text = current.supervisor().ask(Redact("\n".join(lines)))
        with _job_lifecycle():
            current.supervisor().tell(_FOR_LISTENERS)
            listeners.call(hook, filename=file, stacktrace=text)


def tell_of_test_run(run: DagRun) -> None:
    """Call the hook for the state of a run under `dag.test()`."""
    state = RunState(run.state)
    messages = {RunState.SUCCESS: "success", RunState.FAILED: "task_failure"}
    if listeners := Listeners.find():
        change = StateChange(RUN_HOOKS[state], messages.get(state, "started"))
        listeners.state_changed(run, change, "")
