"""The hooks that a listener can implement. Each has the arguments of both versions of Airflow."""

from typing import Any

from pluggy import HookspecMarker

hookspec = HookspecMarker("airflow")


@hookspec
def on_starting(component: Any) -> None:
    """A process is about to call other hooks."""


@hookspec
def before_stopping(component: Any) -> None:
    """A process has called its last other hook."""


@hookspec
def on_task_instance_running(previous_state: Any, task_instance: Any, session: Any) -> None:
    """A task's templates are rendered, and it is about to execute."""


@hookspec
def on_task_instance_success(previous_state: Any, task_instance: Any, session: Any) -> None:
    """A task has succeeded, or was marked so."""


@hookspec
def on_task_instance_failed(
    previous_state: Any, task_instance: Any, error: Any, session: Any
) -> None:
    """A try has failed, whether or not another follows, or the task was marked as failed."""


@hookspec
def on_task_instance_skipped(previous_state: Any, task_instance: Any, session: Any) -> None:
    """A task has skipped itself, or was marked as skipped. Only Airflow 3 has this hook."""


@hookspec
def on_dag_run_running(dag_run: Any, msg: str) -> None:
    """A run has started."""


@hookspec
def on_dag_run_success(dag_run: Any, msg: str) -> None:
    """A run has succeeded."""


@hookspec
def on_dag_run_failed(dag_run: Any, msg: str) -> None:
    """A run has failed, timed out or been cancelled."""


@hookspec
def on_new_dag_import_error(filename: str, stacktrace: str) -> None:
    """A file that is submitted does not load, or one that did load no longer does."""


@hookspec
def on_existing_dag_import_error(filename: str, stacktrace: str) -> None:
    """A file has been loaded again, and still fails."""


@hookspec
def on_asset_changed(asset: Any) -> None:
    """An asset has been updated."""


@hookspec
def on_dataset_changed(dataset: Any) -> None:
    """Airflow 2's name for `on_asset_changed`."""


@hookspec
def on_asset_event_emitted(asset_event: Any) -> None:
    """An asset has been updated, with this extra and under these aliases."""


@hookspec
def on_asset_created(asset: Any) -> None:
    """A DAG that names an asset has been submitted, and no other names it."""


@hookspec
def on_dataset_created(dataset: Any) -> None:
    """Airflow 2's name for `on_asset_created`."""
